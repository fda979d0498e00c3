//! Remembers finished candidates, so that an interrupted search can go on.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::diagnostic::Result;
use crate::io::OutputFile;
use crate::lfr::{Candidate, LfrConfig, LfrSettings, TrainingSet};
use crate::provenance::fingerprint::{Fingerprint, HashSum, mix};

/// All that a candidate's figures depend on besides its own settings.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TrialKey {
    training: Fingerprint,
    validation: Fingerprint,
    run: String,
}

impl TrialKey {
    pub fn new(set: &TrainingSet<'_>, config: &LfrConfig) -> Self {
        let (roles, run) = (set.dataset.by_row(), &config.run);
        let role =
            |row| mix(mix(roles.stratum(row) as u64, roles.weight(row).to_bits()), row.into());
        let items = set.triplets.iter().flat_map(|data| data.triplets.as_flattened());
        let start = config.init.iter().flat_map(|init| &init.parameters.prototypes);
        let inputs = items.map(|&item| item.into()).chain(start.map(|x| x.to_bits())).fold(0, mix);
        let limits = (run.solver, run.max_iter, run.tol, run.max_time, config.restarts);
        let samples = set.nested.map(|nested| format!(" {:?}", nested.plan)).unwrap_or_default();
        Self {
            training: HashSum::with(set.located, &set.partition.training, role).into(),
            validation: HashSum::with(set.located, &set.partition.held_out, role).into(),
            run: format!("{} {limits:?}{samples} {inputs:x}", env!("CARGO_PKG_VERSION")),
        }
    }
}

pub(super) struct Journal<'a> {
    path: Option<&'a Path>,
    entries: Vec<(TrialKey, Candidate)>,
}

impl<'a> Journal<'a> {
    /// A file that is missing or unreadable only means that there is nothing to skip.
    pub fn open(path: Option<&'a Path>) -> Self {
        let bytes = path.and_then(|path| std::fs::read(path).ok());
        let entries = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { path, entries: entries.unwrap_or_default() }
    }

    pub fn find(&self, key: &TrialKey, settings: &LfrSettings) -> Option<Candidate> {
        let mut alike = self.entries.iter().filter(|(_, own)| own.params == *settings);
        alike.find(|(own, _)| own == key).map(|(_, candidate)| candidate.clone())
    }

    pub fn add(&mut self, key: &TrialKey, candidate: Candidate) {
        self.entries.push((key.clone(), candidate));
    }

    pub fn save(&self) -> Result<()> {
        let Some(path) = self.path.filter(|_| !self.entries.is_empty()) else { return Ok(()) };
        OutputFile::save(path, &serde_json::to_vec(&self.entries).expect("entries are plain data"))
    }
}
