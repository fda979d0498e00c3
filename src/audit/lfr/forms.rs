//! Hands each form in which a model can release rows to the leakage probes.

use std::collections::BTreeMap;

use ndarray::Array2;

use crate::audit::leakage::columns::{centre_logarithms, narrowed};
use crate::audit::leakage::linear::whitened;
use crate::audit::leakage::{Leakage, MOST_COLUMNS, Probes};
use crate::data::{FeatureSource, Features, Shape};
use crate::lfr::LfrModel;
use crate::lfr::model::apply::Scorer;
use crate::optim::add_scaled;
use crate::problem::variant::Form;

/// The leakage of every form, by its name. `probes` has the groups of `rows`.
pub(super) fn leakage(
    probes: &Probes,
    model: &LfrModel,
    scorer: &Scorer<'_>,
    rows: &[u32],
    seed: u64,
) -> BTreeMap<String, Leakage> {
    let k = model.parameters.scores.len();
    let of_code = |form| {
        let codes = scorer.release(rows, form, seed);
        probes.of_code(k, |at| codes[[at, 0]] as usize)
    };
    let mixing = narrowed(Array2::eye(k), seed);
    let memberships = mixed(scorer, rows, &mixing, false);
    let white = whitened(&memberships);
    // Log-ratios of memberships are differences of distances, which for squared distances are
    // linear in the features. Trees alone find such slanted boundaries poorly.
    let screened = |found: Leakage, form, width| {
        let strongest = || probes.of_strongest(&Released { scorer, form, width }, rows);
        (width > MOST_COLUMNS).then(strongest).flatten().map_or(found, |more| found.max(more))
    };
    let log_ratios = whitened(&mixed(scorer, rows, &mixing, true));
    let of_memberships =
        screened(probes.of_numbers(&memberships, &white, &log_ratios), Form::Memberships, k);

    let reconstruction =
        mixed(scorer, rows, &narrowed(model.parameters.prototypes.clone(), seed), false);
    let rebuilt_white = whitened(&reconstruction);
    // The reconstruction is linear in the memberships. If that loses no dimension it can be undone,
    // and whatever the memberships give away, it gives away too.
    let is_invertible = white.ncols() < MOST_COLUMNS && rebuilt_white.ncols() >= white.ncols();
    let of_reconstruction = if is_invertible {
        of_memberships
    } else {
        let found = probes.of_numbers(&reconstruction, &rebuilt_white, &rebuilt_white);
        screened(found, Form::Reconstruction, model.parameters.prototypes.ncols())
    };
    let forms = [
        (Form::Code, of_code(Form::Code)),
        (Form::Drawn, of_code(Form::Drawn)),
        (Form::Memberships, of_memberships),
        (Form::Reconstruction, of_reconstruction),
    ];
    forms.into_iter().map(|(form, leakage)| (form.to_string(), leakage)).collect()
}

/// A form of so many columns, made a block at a time.
struct Released<'a> {
    scorer: &'a Scorer<'a>,
    form: Form,
    width: usize,
}

impl FeatureSource for Released<'_> {
    fn shape(&self) -> Shape {
        Shape { dense: self.width, levels: Vec::new() }
    }

    fn encode(&self, rows: &[u32]) -> Features {
        Features::from_dense(self.scorer.release(rows, self.form, 0))
    }
}

/// Each row's memberships, or their centred logarithms, times `mixing`.
fn mixed(scorer: &Scorer<'_>, rows: &[u32], mixing: &Array2<f64>, logarithms: bool) -> Array2<f64> {
    let width = mixing.ncols();
    let mixing: Vec<f64> = mixing.iter().copied().collect();
    scorer.collect(rows, width, |row, out| {
        let mut values = row.memberships.to_vec();
        if logarithms {
            centre_logarithms(&mut values);
        }
        for (value, mix) in values.into_iter().zip(mixing.chunks_exact(width)) {
            add_scaled(out, value, mix);
        }
    })
}
