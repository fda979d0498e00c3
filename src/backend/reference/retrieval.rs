//! The softmax loss over cosines and the scans, as they are defined.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::backend::RetrievalBackend;
use crate::diagnostic::Result;
use crate::problem::retrieval::{Best, Cosines, Count, SPAN, Scan, Softmax, SoftmaxSums};

pub(crate) struct ReferenceRetrieval;

/// Vectors, and what a map makes of them: unit vectors, and the inverses of their lengths.
struct Mapped {
    vectors: Array2<f64>,
    units: Array2<f64>,
    scales: Array2<f64>,
}

impl Mapped {
    fn new(vectors: ArrayView2<'_, f32>, map: Option<&Array2<f32>>) -> Self {
        let vectors = vectors.mapv(f64::from);
        let points = map.map_or(vectors.clone(), |map| vectors.dot(&map.t().mapv(f64::from)));
        let lengths = points.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1));
        let scales = lengths.mapv(|length| if length > 0.0 { length.recip() } else { 0.0 });
        Self { units: points * &scales, vectors, scales }
    }

    /// The gradient by the map, from that by the unit vectors.
    fn pull_back(&self, by_units: Array2<f64>) -> Array2<f64> {
        let along = (&by_units * &self.units).sum_axis(Axis(1)).insert_axis(Axis(1));
        ((by_units - &self.units * along) * &self.scales).t().dot(&self.vectors)
    }
}

fn sides(of: Cosines<'_>) -> [Mapped; 2] {
    [Mapped::new(of.queries, of.maps.queries()), Mapped::new(of.documents, of.maps.documents())]
}

impl RetrievalBackend for ReferenceRetrieval {
    fn softmax(&mut self, of: Cosines<'_>, softmax: Softmax<'_>) -> Result<SoftmaxSums> {
        let ([queries, documents], temperature) = (sides(of), f64::from(softmax.temperature));
        let logits = queries.units.dot(&documents.units.t()) / temperature;
        let (mut loss, mut by_cosines) = (0.0, Array2::zeros(logits.dim()));
        for (query, relevant) in softmax.relevant.iter().enumerate() {
            let log_weights = Array1::from_iter(softmax.log_weights.iter().map(|&x| f64::from(x)));
            let mut negatives = &logits.row(query) + log_weights;
            relevant.iter().for_each(|&(at, _)| negatives[at as usize] = f64::NEG_INFINITY);
            for &(at, share) in relevant {
                let (at, share, mut own) = (at as usize, f64::from(share), negatives.clone());
                own[at] = logits[[query, at]];
                own -= own.fold(f64::MIN, |highest, &logit| highest.max(logit));
                let total = own.exp().sum();
                loss += share * (total.ln() - own[at]);
                by_cosines.row_mut(query).scaled_add(share / total / temperature, &own.exp());
                by_cosines[[query, at]] -= share / temperature;
            }
        }
        let mut gradient = queries.pull_back(by_cosines.dot(&documents.units));
        if of.maps.documents().is_some() {
            gradient += &documents.pull_back(by_cosines.t().dot(&queries.units));
        }
        Ok(SoftmaxSums { loss, gradient: gradient.mapv(|x| x as f32) })
    }

    fn scan(&mut self, of: Cosines<'_>, scan: Scan<'_>) -> Result<Vec<u32>> {
        let ([queries, documents], mut words) = (sides(of), Vec::new());
        for span in documents.units.axis_chunks_iter(Axis(0), SPAN) {
            let cosines = queries.units.dot(&span.t());
            let places = || 0..span.nrows();
            match scan {
                Scan::Best => words.extend(
                    cosines
                        .rows()
                        .into_iter()
                        .filter_map(|row| places().map(|at| Best::new(row[at] as f32, at).0).max()),
                ),
                Scan::Counts(probes) => words.extend(probes.iter().map(|probe| {
                    let excess = |at| cosines[[probe.query as usize, at]] - f64::from(probe.cosine);
                    places().map(|at| Count::term(excess(at) as f32, at)).sum::<u32>()
                })),
            }
        }
        Ok(words)
    }
}
