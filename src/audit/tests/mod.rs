//! The audit against other tools, simulations and awkward tables.

mod certificate;
mod curves;
mod inputs;
mod leakage;
mod measures;
mod report;
mod slips;

use std::io::Cursor;
use std::path::{Path, PathBuf};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Audit, AuditOptions};
use crate::backend::Device;
use crate::io::{ReadOptions, Table};
use crate::lfr::{LfrModel, LfrParams};
use crate::problem::variant::Mode;
use crate::run::RunOptions;
use crate::run::random::{self, Purpose};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn stream(seed: u64) -> ChaCha8Rng {
    random::stream(seed, Purpose::Synthetic, 0)
}

fn read(text: &str) -> Table {
    Table::from_reader(Cursor::new(text.as_bytes().to_vec()), "t.csv", &ReadOptions::new()).unwrap()
}

/// Rows of `hours,skill,job,group,hired`, in which the hours depend on the group.
fn people(rows: usize, groups: usize, seed: u64) -> Vec<[String; 5]> {
    let mut random = stream(seed);
    let person = |_| {
        let group = random.random_range(0..groups);
        let hours = 40.0 + 5.0 * random::normal(&mut random) + 4.0 * (group % 2) as f64;
        let skill = random::normal(&mut random);
        let is_hired = skill + 0.3 * random::normal(&mut random) > 0.0;
        [
            format!("{hours:.1}"),
            format!("{skill:.3}"),
            ["clerk", "smith", "cook"][random.random_range(0..3_usize)].to_owned(),
            format!("g{group}"),
            if is_hired { "yes" } else { "no" }.to_owned(),
        ]
    };
    (0..rows).map(person).collect()
}

const COLUMNS: [&str; 5] = ["hours", "skill", "job", "group", "hired"];

fn csv(people: &[[String; 5]], columns: &[usize]) -> String {
    let header = COLUMNS.map(str::to_owned);
    let line = |row: &[String; 5]| {
        columns.iter().map(|&column| row[column].as_str()).collect::<Vec<_>>().join(",") + "\n"
    };
    [&header].into_iter().chain(people).map(line).collect()
}

fn table(people: &[[String; 5]]) -> Table {
    read(&csv(people, &[0, 1, 2, 3, 4]))
}

fn quick() -> RunOptions {
    RunOptions::new().device(Device::Cpu).max_iter(60)
}

fn params() -> LfrParams {
    LfrParams::new().sensitive("group").target("hired").mode(Mode::Soft).prototypes(4).run(quick())
}

#[track_caller]
fn audit(model: &LfrModel, table: &Table) -> Audit {
    AuditOptions::new().audit(model, table).unwrap()
}

#[track_caller]
fn assert_mentions(messages: &[String], words: &str) {
    assert!(messages.iter().any(|message| message.contains(words)), "no `{words}` in {messages:?}");
}
