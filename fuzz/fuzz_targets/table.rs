//! Any bytes are either refused, or a table that can be encoded and fitted.
#![no_main]

use fairmetric::{Device, Encoding, LfrParams, Model, ReadOptions, RunOptions, Scale, Table};

libfuzzer_sys::fuzz_target!(
    // The reader turns the parquet crate's panics into errors, so only escaping ones count.
    init: std::panic::set_hook(Box::new(|panic| eprintln!("{panic}"))),
    |bytes: &[u8]| {
        let options = ReadOptions::new().no_header(bytes.len().is_multiple_of(5));
        let options = match bytes.len() % 7 {
            0 => options.quote(None),
            1 => options.escape('\\'),
            2 => options.skip_after_header(1),
            _ => options,
        };
        let Ok(table) = Table::from_reader(std::io::Cursor::new(bytes.to_vec()), "fuzz", &options)
        else {
            return;
        };
        let names = table.column_names();
        let (Some(first), Some(last), ..=200) = (names.first(), names.last(), table.rows()) else {
            return;
        };
        let run = RunOptions::new().device(Device::Cpu).max_iter(0);
        let params = LfrParams::new().prototypes(2).run(run);
        let mut encoding = Encoding::new().bins(bytes.len() % 2 * 3);
        if bytes.len().is_multiple_of(3) {
            encoding = encoding.scale(Scale::Robust).missing(["0", "F"]);
        }
        let params = params.encoding(encoding);
        let target = format!("{last}{}", ["", "", ">=1", "=1"][bytes.len() / 6 % 4]);
        for params in [params.clone(), params.sensitive(*first).target(target)] {
            if let Ok(fit) = params.fit(&table) {
                let model = Model::from(fit.model);
                assert_eq!(Model::from_json(model.to_json()).unwrap(), model);
            }
        }
    }
);
