//! Remembers finished candidates, so that an interrupted search can go on.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::io::OutputFile;
use crate::lfr::LfrSettings;
use crate::lfr::fit::Prepared;
use crate::lfr::frontier::Candidate;
use crate::lfr::job::Job;
use crate::lfr::space::Located;
use crate::provenance::fingerprint::{Fingerprint, HashSum, mix};

/// All that a candidate's figures depend on besides its own settings.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Key {
    training: Fingerprint,
    validation: Fingerprint,
    run: String,
}

pub(super) fn key(
    prepared: &Prepared<'_>,
    located: &Located<'_>,
    job: &Job<'_>,
    validation: &[u32],
) -> Key {
    let Prepared { config, dataset, .. } = prepared;
    let role = |row: u32| {
        mix(
            mix(dataset.by_row().stratum(row) as u64, dataset.by_row().weight(row).to_bits()),
            row.into(),
        )
    };
    let triplets =
        job.triplets.iter().flat_map(|data| data.triplets.as_flattened()).map(|&item| item.into());
    let start = config
        .init
        .iter()
        .flat_map(|init| &init.parameters.prototypes)
        .map(|value| value.to_bits());
    let run = &config.run;
    let limits = (run.solver, run.max_iter, run.tol, run.max_time, config.restarts);
    let samples = job.sample.large.map(|large| format!(" {:?}", large.plan)).unwrap_or_default();
    Key {
        training: HashSum::with(located, job.sample.all.rows, role).into(),
        validation: HashSum::with(located, validation, role).into(),
        run: format!(
            "{} {limits:?}{samples} {:x}",
            env!("CARGO_PKG_VERSION"),
            triplets.chain(start).fold(0, mix)
        ),
    }
}

pub(super) struct Journal<'a> {
    path: Option<&'a Path>,
    entries: Vec<(Key, Candidate)>,
}

impl<'a> Journal<'a> {
    /// A file that is missing or unreadable only means that there is nothing to skip.
    pub fn open(path: Option<&'a Path>) -> Self {
        let bytes = path.and_then(|path| std::fs::read(path).ok());
        let entries = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { path, entries: entries.unwrap_or_default() }
    }

    pub fn find(&self, key: &Key, settings: &LfrSettings) -> Option<Candidate> {
        let is_match = |entry: &&(Key, Candidate)| entry.1.params == *settings && entry.0 == *key;
        self.entries.iter().find(is_match).map(|entry| entry.1.clone())
    }

    pub fn add(&mut self, key: &Key, candidate: Candidate) {
        self.entries.push((key.clone(), candidate));
    }

    pub fn save(&self) -> Result<()> {
        let Some(path) = self.path.filter(|_| !self.entries.is_empty()) else { return Ok(()) };
        OutputFile::save(path, &serde_json::to_vec(&self.entries).expect("entries are plain data"))
    }
}
