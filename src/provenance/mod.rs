//! What a model remembers of the rows that it was fitted on, so that an audit can tell whether it has
//! seen some rows before.

pub(crate) mod fingerprint;
pub(crate) mod hash_sort;
pub(crate) mod sketch;

use serde::{Deserialize, Serialize};

use self::fingerprint::{Fingerprint, HashSum};
use self::sketch::{EncodedRows, Hashed, Sketch};
use crate::data::FeatureSource;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Provenance {
    /// The tables that took part in fitting or selecting the model or its ancestors.
    pub fingerprints: Vec<Fingerprint>,
    /// Of its ancestors' training rows, and last of its own. A version 1 file has none.
    pub sketches: Vec<Sketch>,
    /// The rows of its table that neither the model nor an ancestor was fitted on.
    pub held_out: Option<Fingerprint>,
}

/// How many of some rows a model has seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Overlap {
    All,
    /// More than two samples of one population would have in common.
    Part,
}

/// The hashes of a table's rows, which stand in for them. The digests of its shards merge.
#[derive(Serialize, Deserialize)]
pub(crate) struct Digest {
    /// Of the training or the audited rows.
    pub hashed: Hashed,
    /// The same rows as each of an audited model's sketches reads them.
    by_sketch: Vec<Hashed>,
    held_out: HashSum,
    unusable: HashSum,
}

impl Digest {
    /// `rows` are all of a table, or a shard's part of `total` rows.
    pub fn new(rows: EncodedRows<'_>, total: usize, sketches: &[Sketch]) -> Self {
        Self {
            hashed: rows.hashed(total),
            by_sketch: sketches.iter().map(|sketch| sketch.read(rows, total)).collect(),
            held_out: HashSum::default(),
            unusable: HashSum::default(),
        }
    }

    /// Adds the rows of the table that take no part: those held out, and the unusable `rest`.
    pub fn leaving_out(self, source: &dyn FeatureSource, held_out: &[u32], rest: &[u32]) -> Self {
        Self {
            held_out: HashSum::of(source, held_out),
            unusable: HashSum::of(source, rest),
            ..self
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.hashed.merge(other.hashed);
        self.by_sketch.iter_mut().zip(other.by_sketch).for_each(|(own, more)| own.merge(more));
        self.held_out = self.held_out + other.held_out;
        self.unusable = self.unusable + other.unusable;
    }

    /// Of the table, of its usable rows and of the training rows, which may be the same.
    fn fingerprints(&self) -> [Fingerprint; 3] {
        let usable = self.hashed.total + self.held_out;
        [usable + self.unusable, usable, self.hashed.total].map(Fingerprint::from)
    }
}

/// The SHA-256 of the file that a model was opened from, if it was. It is no part of the model, so all are
/// equal.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileDigest(pub Option<String>);

impl PartialEq for FileDigest {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Provenance {
    /// Of rows that are at hand. It tells single rows, and so must never be stored.
    pub fn sharp(rows: EncodedRows<'_>) -> Self {
        Self { sketches: vec![Sketch::sharp(rows)], ..Self::default() }
    }

    /// That of a model which starts from this one's, and is fitted on a table with this digest.
    pub fn after_fit(mut self, digest: &Digest) -> Self {
        let new = digest.fingerprints();
        // An ancestor that was fitted on this table must have set the same rows aside.
        let is_new_table = !new.iter().any(|own| self.fingerprints.contains(own));
        let held_out = (digest.held_out.rows > 0).then(|| digest.held_out.into());
        self.held_out = held_out.filter(|own| is_new_table || self.held_out.as_ref() == Some(own));
        for fingerprint in new {
            if !self.fingerprints.contains(&fingerprint) {
                self.fingerprints.push(fingerprint);
            }
        }
        let sketch = Sketch::of(&digest.hashed);
        self.sketches.retain(|earlier| *earlier != sketch);
        self.sketches.push(sketch);
        self
    }

    /// Without the sketch of the model's own training rows, whose like its held-out rows are.
    pub fn of_ancestors(&self) -> Self {
        let mut earlier = self.clone();
        earlier.sketches.pop();
        earlier
    }

    /// Whether exactly these rows took part in a fit.
    pub fn has_seen(&self, source: &dyn FeatureSource, rows: &[u32]) -> bool {
        self.fingerprints.contains(&HashSum::of(source, rows).into())
    }

    /// How many of the `rows` the model has seen. They were taken from each of the `sets`.
    pub fn overlap(&self, rows: EncodedRows<'_>, sets: &[&[u32]]) -> Option<Overlap> {
        let fingerprints = sets.iter().map(|set| HashSum::of(rows.source, set).into());
        self.decide(fingerprints, self.sketches.iter().map(|sketch| sketch.read(rows, 0)))
    }

    /// The same for rows that are elsewhere.
    pub fn overlap_with(&self, digest: Digest) -> Option<Overlap> {
        self.decide(digest.fingerprints().into_iter(), digest.by_sketch.into_iter())
    }

    fn decide(
        &self,
        mut fingerprints: impl Iterator<Item = Fingerprint>,
        by_sketch: impl Iterator<Item = Hashed>,
    ) -> Option<Overlap> {
        if fingerprints.any(|own| self.fingerprints.contains(&own)) {
            return Some(Overlap::All);
        }
        let mut tests = self.sketches.iter().zip(by_sketch);
        tests.any(|(sketch, rows)| sketch.overlaps(&rows)).then_some(Overlap::Part)
    }
}
