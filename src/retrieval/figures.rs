//! The figures of a search, as trec_eval defines them.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::diagnostic::{Diagnostic, message};

/// The results that nDCG and the larger recall look at.
pub(super) const DEPTH: usize = 10;
/// How often a gain that is only chance may pass for a real one. A fit picks the best of several.
const FALSE_GAIN: f64 = 0.01;
/// A smaller gain is not worth more steps, or a new index.
pub(super) const LEAST_GAIN: f64 = 0.002;
/// The MRR that a gain in nDCG may cost. Where most queries have a relevant document first, it is noisy.
const MRR_SLACK: f64 = 0.005;

/// How well documents are ranked for some queries. Each figure is a mean over those, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RetrievalFigures {
    /// The share of a query's relevant documents that is ranked first.
    pub recall_at_1: f64,
    /// The share that is among the first ten.
    pub recall_at_10: f64,
    /// 1 over the rank of the first relevant document, however far down it is.
    pub mrr: f64,
    /// The discounted sum of the first ten documents' grades, over the best there could be.
    pub ndcg_at_10: f64,
}

/// A metric's figures, beside those of the untouched vectors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RetrievalScores {
    /// The number of queries that were ranked.
    pub queries: usize,
    /// The number of documents that they were ranked among.
    pub documents: usize,
    /// The metric's. They serialise at the top.
    #[serde(flatten)]
    pub metric: RetrievalFigures,
    /// Those of the cosine between the vectors as given.
    pub untouched: RetrievalFigures,
}

impl RetrievalScores {
    /// From each query's figures.
    pub(super) fn new(
        metric: &[RetrievalFigures],
        untouched: &[RetrievalFigures],
        documents: usize,
    ) -> Self {
        let queries = metric.len();
        let [metric, untouched] = [metric, untouched].map(RetrievalFigures::mean);
        Self { queries, documents, metric, untouched }
    }

    /// Whether neither finds more relevant documents than a shuffle of them might.
    pub(super) fn are_at_chance(&self) -> bool {
        let chance = DEPTH as f64 / self.documents as f64;
        let most = 1.5 * chance + 3.0 * (chance / self.queries as f64).sqrt();
        // A query with very many relevant documents has a low recall under any search.
        let is_low = |own: RetrievalFigures| own.recall_at_10 <= most && own.mrr < 0.2;
        most < 0.5 && is_low(self.metric) && is_low(self.untouched)
    }

    /// What to say if the untouched vectors do better.
    pub(super) fn shortfall(&self, is_compressed: bool) -> Option<Diagnostic> {
        let (own, plain) = (self.metric.mrr, self.untouched.mrr);
        let advice =
            if is_compressed { message!("; a higher " [rank] " keeps more") } else { "".into() };
        (own < plain - MRR_SLACK).then(|| {
            message!("the untouched vectors rank these queries better, with an MRR of {plain:.4} against {own:.4}" advice)
        })
    }
}

impl RetrievalFigures {
    /// Each figure, with its name for people.
    #[doc(hidden)]
    pub fn named(&self) -> [(&'static str, f64); 4] {
        [
            ("Recall@1", self.recall_at_1),
            ("Recall@10", self.recall_at_10),
            ("MRR", self.mrr),
            ("nDCG@10", self.ndcg_at_10),
        ]
    }

    /// One query's, from the rank and grade of its best-ranked relevant documents, in order, and all its grades.
    pub(super) fn of_query(ranked: &[(usize, f64)], mut grades: Vec<f64>) -> Self {
        let discounted = |(rank, grade): (usize, f64)| grade / (rank as f64 + 1.0).log2();
        let within = |depth: usize| ranked.iter().copied().filter(move |own| own.0 <= depth);
        grades.sort_by(|a, b| b.total_cmp(a));
        let ideal: f64 = (1..=DEPTH).zip(grades.iter().copied()).map(discounted).sum();
        let [recall_at_1, recall_at_10] =
            [1, DEPTH].map(|depth| within(depth).count() as f64 / grades.len() as f64);
        let ndcg_at_10 = within(DEPTH).map(discounted).fold(0.0, |sum, gain| sum + gain) / ideal;
        Self { recall_at_1, recall_at_10, mrr: (ranked[0].0 as f64).recip(), ndcg_at_10 }
    }

    pub(super) fn mean(all: &[Self]) -> Self {
        let mean =
            |figure: fn(&Self) -> f64| all.iter().map(figure).sum::<f64>() / all.len() as f64;
        Self {
            recall_at_1: mean(|own| own.recall_at_1),
            recall_at_10: mean(|own| own.recall_at_10),
            mrr: mean(|own| own.mrr),
            ndcg_at_10: mean(|own| own.ndcg_at_10),
        }
    }

    /// What a fit chooses by.
    pub(super) fn merit(&self) -> f64 {
        (self.mrr + self.ndcg_at_10) / 2.0
    }

    /// Whether the same queries fare better under one map than under the `other`, by a paired t-test.
    pub(super) fn clearly_beat(own: &[Self], other: &[Self]) -> bool {
        let (means, count) = ([own, other].map(Self::mean), own.len() as f64);
        let gain = means[0].merit() - means[1].merit();
        let squares: f64 =
            own.iter().zip(other).map(|(a, b)| (a.merit() - b.merit() - gain).powi(2)).sum();
        let error = (squares / (count - 1.0) / count).sqrt();
        let is_beyond_chance = StudentsT::new(0.0, 1.0, count - 1.0)
            .is_ok_and(|student| gain > error * student.inverse_cdf(1.0 - FALSE_GAIN));
        is_beyond_chance && gain >= LEAST_GAIN && means[0].mrr >= means[1].mrr - MRR_SLACK
    }
}
