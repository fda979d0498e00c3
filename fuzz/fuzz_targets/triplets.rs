//! Any bytes are either refused, or triplets that resolve to three distinct rows.
#![no_main]

use fairmetric::{MetricParams, RunOptions, Table, TripletFormat, TripletOptions, Triplets};

libfuzzer_sys::fuzz_target!(
    // The reader turns the parquet crate's panics into errors, so only escaping ones count.
    init: std::panic::set_hook(Box::new(|panic| eprintln!("{panic}"))),
    |bytes: &[u8]| {
        let options = match bytes.len() % 5 {
            0 => TripletOptions::new(),
            4 => TripletOptions::new().format(TripletFormat::Ranking),
            1 => TripletOptions::new().id("id"),
            2 => TripletOptions::new().index_base(1).format(TripletFormat::OddOneOut),
            _ => TripletOptions::new().columns(["head", "winner", "loser"]),
        };
        let Ok(triplets) = Triplets::from_reader(std::io::Cursor::new(bytes.to_vec()), "fuzz", &options)
        else {
            return;
        };
        let table = Table::new().with_text("id", ["a", "b", "c", "d", "1", "2", "007"]).unwrap();
        for [i, j, k] in triplets.to_rows(&table).unwrap_or_default() {
            assert!(i != j && i != k && j != k && i.max(j).max(k) < table.rows());
        }
        if triplets.len() < 100 {
            let params = MetricParams::new().rank(2).run(RunOptions::new().max_iter(1));
            let _ = params.triplets(triplets).fit_items();
        }
    }
);
