//! Class labels: which rows have them, which are held out, and how well neighbours predict them.

use rand::RngExt;

use crate::backend::exact::{Measured, projected};
use crate::backend::{Backend, neighbours};
use crate::data::{Answers, Features};
use crate::diagnostic::{Notices, Result, bail, error, message};
use crate::io::{Table, listed};
use crate::metric::config::MetricConfig;
use crate::metric::model::embed;
use crate::problem::comparisons::Weighting;
use crate::problem::neighbours::Neighbourhood;
use crate::run::random::{self, Purpose};

/// The labelled rows of a table.
#[derive(Clone)]
pub(crate) struct Classes<'a> {
    pub config: &'a MetricConfig<'a>,
    pub table: &'a Table,
    pub column: &'a str,
    pub names: Vec<String>,
    pub of_row: Vec<Option<u32>>,
    pub training: Vec<u32>,
    pub held_out: Vec<u32>,
}

impl<'a> Classes<'a> {
    /// `None` if the fit learns from answers.
    pub fn read(config: &'a MetricConfig<'a>, notices: &mut Notices) -> Result<Option<Self>> {
        let Some((column, table)) = config.labels.zip(config.table) else { return Ok(None) };
        let columns = config.columns_of(table);
        let cells = columns.get(column)?;
        cells.refuse_words(0..table.rows(), columns.remedy)?;
        let (names, of_row) = cells.classes(notices);
        let labelled: Vec<u32> =
            (0..table.rows() as u32).filter(|&row| of_row[row as usize].is_some()).collect();
        let refuse =
            |why| Err(error!(Data, "`{column}` {why}; check "[labels]).within(table.name()));
        if names.len() < 2 {
            return refuse("has fewer than two classes");
        } else if names.len() == labelled.len() {
            return refuse("has a different label in every row, so no two rows share a class");
        }
        if labelled.len() < table.rows() {
            let lacking = table.rows() - labelled.len();
            notices.push(format!("rows left out for lack of a label in `{column}`: {lacking}"));
        }
        let class = |row: u32| of_row[row as usize].unwrap_or(0) as usize;
        let mut sizes = vec![0; names.len()];
        labelled.iter().for_each(|&row| sizes[class(row)] += 1);
        let alone = sizes.iter().filter(|&&size| size == 1).count();
        if 2 * alone > labelled.len() {
            notices.warn(message!("{alone} of the " (labelled.len()) " labelled rows are alone "
                "in their class, so `{column}` looks like a measurement or an id; check "
                [labels]));
        } else if alone > 0 {
            let lone = names.iter().zip(&sizes).filter(|class| *class.1 == 1).map(|class| class.0);
            notices.push(message!("these classes of `{column}` have one row each, so no row is "
                "drawn to them; check their spelling: " (listed(lone))));
        }
        let random = random::stream(config.run.seed, Purpose::Holdout, 0);
        let (training, held_out) = match config.holdout {
            Some(fraction) => random::split(&labelled, fraction, class, random),
            None => (labelled, Vec::new()),
        };
        if config.holdout.is_some() && held_out.is_empty() {
            bail!(Data, [holdout] " sets no row aside; raise it");
        }
        Ok(Some(Self { config, table, column, names, of_row, training, held_out }))
    }

    /// The classes of some labelled rows.
    pub fn of(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().filter_map(|&row| self.of_row[row as usize]).collect()
    }

    /// About `count` triplets and pairs that labels answer, each of one of `anchors` with random
    /// `others`. Mined triplets would not do for a calibration: they are chosen to be hard.
    pub fn random_answers(
        &self,
        anchors: &[u32],
        others: &[u32],
        count: usize,
        stream: usize,
    ) -> Answers {
        let mut random = random::stream(self.config.run.seed, Purpose::Validation, stream);
        let mut answers = Answers::default();
        let class = |row: u32| self.of_row[row as usize];
        let mut sorted = others.to_vec();
        sorted.sort_by_key(|&row| class(row));
        let anchors = anchors.iter().cycle().step_by(anchors.len().div_ceil(count / 2).max(1));
        for &a in anchors.take((count / 2).min(10 * others.len())) {
            let own = sorted.partition_point(|&row| class(row) < class(a))
                ..sorted.partition_point(|&row| class(row) <= class(a));
            let mut pick = |places: std::ops::Range<usize>| {
                random.random_range(places.start as u64..places.end as u64) as usize
            };
            let any = sorted[pick(0..sorted.len())];
            if any != a {
                let sides =
                    if class(any) == class(a) { [[a, any], [a, a]] } else { [[a, a], [a, any]] };
                answers.push(sides, 1.0, true);
            }
            if !own.is_empty() && own.len() < sorted.len() {
                let near = sorted[pick(own.clone())];
                let far = sorted[pick(own.end..own.start + sorted.len()) % sorted.len()];
                if near != a {
                    answers.push([[a, near], [a, far]], 1.0, true);
                }
            }
        }
        answers
    }
}

/// Training rows, and after them the queries, whose labels their nearest training rows should predict.
pub(crate) struct KnnTest {
    pub features: Features,
    pub classes: Vec<u32>,
    /// The number of training rows.
    pub training: usize,
}

impl KnnTest {
    /// For each query, its nearest training rows of its own class and of another, and whether
    /// the first comes first. Without a `weighting`, by the Euclidean distance. A class that has no
    /// rows is infinitely far. Queries that remain once `stopped` is true are left out.
    pub fn run(
        &self,
        weighting: Option<Weighting<'_>>,
        backend: &mut Backend,
        stopped: impl Fn() -> bool,
    ) -> Result<Vec<(Measured, bool)>> {
        let points = weighting.map(|by| match by {
            Weighting::Projection(g) => projected(&self.features, g),
            Weighting::Diagonal(_) => Features::from_dense(embed(by, &self.features)),
        });
        self.among(points.as_ref().unwrap_or(&self.features), backend, stopped)
    }

    /// The same, by the Euclidean distance between these points of its rows.
    pub fn among(
        &self,
        points: &Features,
        backend: &mut Backend,
        stopped: impl Fn() -> bool,
    ) -> Result<Vec<(Measured, bool)>> {
        let among = Neighbourhood {
            points,
            candidates: self.training,
            classes: Some(&self.classes),
            wanted: [1, 1],
        };
        let queries = Vec::from_iter(self.training as u32..self.features.rows as u32);
        let found = neighbours::nearest(backend, among, &queries, stopped)?;
        let measured = found.into_iter().map(|lists| {
            let [own, other] =
                lists.map(|list| list.first().copied().unwrap_or((f64::INFINITY, 0)));
            (Measured { near: own.0, far: other.0, weight: 1.0, similar: None }, own < other)
        });
        Ok(measured.collect())
    }
}
