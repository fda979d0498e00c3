//! Files as people save them, each with its right result.

mod cases;
mod dialects;
mod encoding;
mod formats;
mod output;
mod parts;
mod properties;
mod refusals;
mod roles;
mod triplets;

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use super::sensitive::Groups;
use super::*;
use crate::diagnostic::{Notices, Result};
use crate::io::{
    ReadOptions, Table, TableReader, TripletFormat, TripletOptions, Triplets, strings,
};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures/tables").join(name)
}

fn dataset(name: &str) -> Table {
    Table::read(in_repository("datasets").join(name), &ReadOptions::new()).unwrap()
}

fn read_with(bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Table> {
    Table::from_reader(Cursor::new(bytes.as_ref().to_vec()), "t.csv", options)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Table> {
    read_with(bytes, &ReadOptions::new())
}

#[track_caller]
fn table(bytes: impl AsRef<[u8]>) -> Table {
    read(bytes).unwrap()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A table's encoder and features, and the notices of making them.
#[derive(Debug)]
struct Encoded {
    encoder: Encoder,
    features: Features,
    notices: String,
}

impl PartialEq for Encoded {
    fn eq(&self, other: &Self) -> bool {
        self.encoder == other.encoder && self.features == other.features
    }
}

fn columns(table: &Table) -> Columns<'_> {
    Columns::new(table, &None, &[""; 0])
}

fn all_rows(table: &Table) -> Vec<u32> {
    (0..table.rows() as u32).collect()
}

fn encode_with(table: &Table, encoding: &Encoding) -> Result<Encoded> {
    let mut notices = Notices::default();
    let encoder = Encoder::fit(
        table,
        TrainingRows::plain(&all_rows(table)),
        &encoding.clone().min_category_rows(1),
        &[],
        &mut notices,
    )?;
    let features = encoder.bind(table, &mut notices)?.encode(&all_rows(table));
    Ok(Encoded { encoder, features, notices: notices.messages().join("\n") })
}

fn encode(table: &Table) -> Result<Encoded> {
    encode_with(table, &Encoding::new())
}

/// The features of new rows, and the notices about them.
fn apply(encoder: &Encoder, table: &Table) -> Result<(Features, String)> {
    let mut notices = Notices::default();
    let features = encoder.bind(table, &mut notices)?.encode(&all_rows(table));
    Ok((features, notices.messages().join("\n")))
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    assert_mentions(&result.unwrap_err().to_string(), parts);
}
