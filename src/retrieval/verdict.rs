//! Keeps the validation's choice only if it clearly beats what the user would have without it.

use ndarray::Array2;

use super::figures::{RetrievalFigures, RetrievalScores};
use super::model::RetrievalModel;
use super::ranking::{Corpus, Ranker};
use super::validation::{Choice, Validation};
use crate::diagnostic::{Notices, Result, message};
use crate::problem::retrieval::Maps;
use crate::problem::variant::MapKind;
use crate::run::StopReason;

#[derive(Clone, Copy)]
pub(super) enum Winner<'a> {
    Choice,
    Init(&'a RetrievalModel),
    /// The vectors as given, or at a lower rank their principal components.
    Untouched(MapKind),
}

pub(super) struct Verdict<'a> {
    pub winner: Winner<'a>,
    /// The winner's, on the held-out queries.
    pub scores: RetrievalScores,
    choice_mrr: f64,
}

impl<'a> Verdict<'a> {
    pub fn new(
        ranker: &mut Ranker<'_>,
        validation: &Validation<'_>,
        choice: &Choice<'_>,
        (untouched, init): (&Array2<f32>, Option<&'a RetrievalModel>),
        is_over: &dyn Fn() -> bool,
    ) -> Result<Self> {
        let set = validation.set;
        // An init model has beaten the untouched vectors already, unless it is a checkpoint.
        let proven = init.filter(|init| {
            init.kind == MapKind::Learned && init.stop_reason != StopReason::Interrupted
        });
        let rivals = [
            Some(Maps::Untouched),
            set.rank.map(|_| Maps::new(set.side, untouched)),
            proven.map(RetrievalModel::maps),
        ];
        let (documents, (of_choice, [as_given, of_components, of_init])) =
            set.among_all(is_over, |corpus| match corpus {
                Corpus::Shard(_) => {
                    Ok((choice.figures.clone(), validation.figures(ranker, &[], rivals, corpus)?.1))
                }
                Corpus::All(..) => validation.figures(ranker, &choice.maps, rivals, corpus),
            })?;

        let (mut winner, mut figures) = match set.rank {
            Some(_) => (Winner::Untouched(MapKind::PrincipalComponents), &of_components),
            None => (Winner::Untouched(MapKind::Identity), &as_given),
        };
        if let Some(init) = proven.filter(|_| !RetrievalFigures::clearly_beat(figures, &of_init)) {
            (winner, figures) = (Winner::Init(init), &of_init);
        }
        if RetrievalFigures::clearly_beat(&of_choice, figures)
            && validation.beats_chance(ranker, choice)?
        {
            (winner, figures) = (Winner::Choice, &of_choice);
        }
        Ok(Self {
            winner,
            scores: RetrievalScores::new(figures, &as_given, documents),
            choice_mrr: RetrievalFigures::mean(&of_choice).mrr,
        })
    }

    /// Says why nothing was learned, if so.
    pub fn explain(&self, notices: &mut Notices) {
        let (rival, model) = match self.winner {
            Winner::Choice => return,
            Winner::Init(_) => (message!("the " [init] " model"), "is that one"),
            Winner::Untouched(MapKind::Identity) => {
                ("the untouched vectors".into(), "is the identity")
            }
            Winner::Untouched(_) => ("the documents' principal components".into(), "is those"),
        };
        let (count, learned, kept) = (self.scores.queries, self.choice_mrr, self.scores.metric.mrr);
        let advice = if learned > kept + 0.01 { ", which more queries may prove" } else { "" };
        notices.push(message!("nothing clearly beat " rival " on {count} held-out queries, so the model {model}; "
            "the best map had an MRR of {learned:.4} against {kept:.4}{advice}"));
    }
}
