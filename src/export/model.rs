//! From a row's features to its code, probability and prediction, or to its point under a metric.

use ndarray::{ArrayView2, Axis, s};

use super::program::Binary::{Add, Divide, Multiply, Subtract};
use super::program::Comparison::{Equal, Less};
use super::program::{Output, Program, Unary};
use super::rows::{self, Row, mapped, or_zeros};
use super::spellings::Spellings;
use super::trees::Node;
use crate::data::Shape;
use crate::diagnostic::Result;
use crate::lfr::guide::Guide;
use crate::lfr::{LfrModel, LfrParameters};
use crate::metric::MetricModel;
use crate::metric::model::Items;
use crate::problem::lfr::ROOT_EPSILON;
use crate::problem::variant::{Distance, Mode};
use crate::retrieval::RetrievalModel;
use crate::trees::{Forest, Tree};

/// No exponent is lower, because PostgreSQL takes an underflow for an error. e⁻⁶⁹ is the floor that a
/// guide puts under its probabilities.
const LEAST_EXPONENT: f64 = -69.0;

pub(super) struct Outcome<P: Program> {
    pub outputs: Vec<(String, Output<P::Value>)>,
    /// Above 0 for a row that `predict` would refuse.
    pub refused: P::Value,
}

impl<P: Program> Outcome<P> {
    fn new(
        program: &mut P,
        outputs: Vec<(String, Output<P::Value>)>,
        mut faults: Vec<P::Value>,
    ) -> Self {
        faults.push(program.constant(&[0.0]));
        Self { outputs, refused: program.add_all(&faults) }
    }
}

pub(super) fn metric<P: Program>(program: &mut P, model: &MetricModel) -> Result<Outcome<P>> {
    let row = match &model.items {
        Items::Rows(encoder) => rows::encode(program, encoder),
        Items::Named(names) => {
            let code = program.category("item", &Spellings::of_names(names));
            let faults = vec![program.flag(&code, Equal, names.len() as f64)];
            Row { dense: Vec::new(), codes: vec![code], faults }
        }
    };
    let point = Output::Point(embed(program, model, &row)?, model.output_columns());
    Ok(Outcome::new(program, vec![("point".into(), point)], row.faults))
}

pub(super) fn retrieval<P: Program>(program: &mut P, model: &RetrievalModel) -> Outcome<P> {
    let (mut numbers, mut faults, missing) =
        (Vec::new(), Vec::new(), Spellings::of_levels(&[None], &None));
    for cell in model.columns().iter().map(|name| program.number(name, &missing)) {
        numbers.push(cell.value);
        faults.extend([cell.is_missing, cell.is_unusable]);
    }
    let vector = program.join(&numbers);
    let point = program.product(&vector, model.linear_map().matrix.t());
    let squares = program.unary(Unary::Square, &point);
    let squares = program.sum(&squares);
    faults.push(program.flag(&squares, Equal, 0.0));
    // A database may divide even for a row that is refused.
    let squares = program.at_least(&squares, 1e-200);
    let length = program.unary(Unary::Sqrt, &squares);
    let unit = Output::Point(program.binary(&point, Divide, &length), model.output_columns());
    Outcome::new(program, vec![("point".into(), unit)], faults)
}

fn embed<P: Program>(
    program: &mut P,
    model: &MetricModel,
    row: &Row<P::Value>,
) -> Result<P::Value> {
    let (shape, loadings) = (model.items.shape(), model.loading_matrix()?);
    let mut parts = of_categories(program, row, &shape, loadings.view());
    if shape.dense > 0 {
        let dense = program.join(&row.dense);
        parts.push(program.product(&dense, loadings.slice(s![..shape.dense, ..])));
    }
    Ok(program.add_all(&parts))
}

/// For each categorical column, its level's row of a table that has one for each feature.
fn of_categories<P: Program>(
    program: &mut P,
    row: &Row<P::Value>,
    shape: &Shape,
    table: ArrayView2<'_, f64>,
) -> Vec<P::Value> {
    let columns = row.codes.iter().zip(shape.offsets().zip(&shape.levels));
    let of_column = |(code, (first, levels)): (_, (usize, &usize))| {
        or_zeros(program, code, table.slice(s![first..first + levels, ..]).to_owned())
    };
    columns.map(of_column).collect()
}

pub(super) fn representation<P: Program>(program: &mut P, model: &LfrModel) -> Result<Outcome<P>> {
    let (schema, weighted) = (&model.schema, model.settings.weighted());
    let encoder = schema.space.encoder();
    let mut row = rows::encode(program, encoder);
    if let Some(metric) = model.metric() {
        let point = embed(program, metric, &row)?;
        row.dense = (0..metric.rank()).map(|axis| program.pick(&point, axis..axis + 1)).collect();
        row.codes.clear();
    }
    let sensitive = schema.sensitive.as_ref().filter(|_| model.reads_group());
    let group = sensitive
        .map(|own| rows::group(program, (own, &schema.groups), &encoder.missing, &mut row.faults));

    let LfrParameters { alpha, guide, scores, .. } = &model.parameters;
    let mut parts = Vec::new();
    if guide.is_none() || alpha.sum() > 0.0 {
        let mut own = distances(program, model, &row, 0);
        for (set, group) in (1..alpha.nrows()).zip(group.iter().cycle()) {
            let other = distances(program, model, &row, set);
            own = program.when(group, Equal, set as f64, [&other, &own]);
        }
        parts.push(own);
    }
    if let Some((guide, coefficients)) = guide {
        let shape = schema.space.shape();
        parts.push(costs(program, guide, coefficients.view(), (&row, &shape), group.as_ref())?);
    }
    let mut distances = program.add_all(&parts);
    if weighted.distance == Distance::Euclidean {
        let squares = program.at_least(&distances, 0.0);
        let squares = program.with_constant(&squares, Add, ROOT_EPSILON);
        distances = program.unary(Unary::Sqrt, &squares);
    }
    let [least, code] = program.least(&distances);
    let mut outputs = vec![("code".to_owned(), Output::Integer(code.clone()))];
    if model.target().is_some() {
        let by_code = scores.view().insert_axis(Axis(1));
        let (probability, class) = if weighted.mode == Mode::Soft {
            let logits = program.binary(&least, Subtract, &distances);
            let odds = exp(program, &logits);
            let (above, below) = (program.product(&odds, by_code), program.sum(&odds));
            let score = program.binary(&above, Divide, &below);
            let [no, yes] = [0.0, 1.0].map(|class| program.constant(&[class]));
            let class = program.when(&score, Less, model.settings.threshold, [&no, &yes]);
            (score, class)
        } else {
            let classes = scores.iter().enumerate().map(|(k, &own)| model.decision().class(k, own));
            (program.look_up(&code, by_code), mapped(program, &code, classes))
        };
        outputs.push(("probability".into(), Output::Number(probability)));
        outputs.push(("prediction".into(), Output::Label(class, model.classes().to_vec())));
    }
    if let Some(by_class) = model.class_scores() {
        for (class, label) in model.classes().iter().enumerate() {
            let own = program.look_up(&code, by_class.slice(s![.., class..=class]));
            outputs.push((format!("probability_{label}"), Output::Number(own)));
        }
    }
    Ok(Outcome::new(program, outputs, row.faults))
}

fn exp<P: Program>(program: &mut P, of: &P::Value) -> P::Value {
    let bounded = program.at_least(of, LEAST_EXPONENT);
    program.unary(Unary::Exp, &bounded)
}

/// The squared distance from each prototype, under one set of alphas.
fn distances<P: Program>(
    program: &mut P,
    model: &LfrModel,
    row: &Row<P::Value>,
    set: usize,
) -> P::Value {
    let (shape, LfrParameters { prototypes, alpha, .. }) =
        (model.schema.space.shape(), &model.parameters);
    let (alpha, one_hot) = (alpha.row(set), s![.., shape.dense..]);
    let of_level = (1.0 - 2.0 * prototypes) * alpha;
    let mut parts = of_categories(program, row, &shape, of_level.t());
    let without_levels = (prototypes.pow2() * alpha).slice(one_hot).sum_axis(Axis(1));
    parts.push(program.constant(&without_levels.to_vec()));
    if shape.dense > 0 {
        let (dense, weights) =
            (program.join(&row.dense), alpha.slice(s![..shape.dense]).insert_axis(Axis(1)));
        let mut from = |prototype: ndarray::ArrayView1<'_, f64>| {
            let prototype = program.constant(&prototype.slice(s![..shape.dense]).to_vec());
            let difference = program.binary(&dense, Subtract, &prototype);
            let squares = program.unary(Unary::Square, &difference);
            program.product(&squares, weights)
        };
        let each = Vec::from_iter(prototypes.rows().into_iter().map(&mut from));
        parts.push(program.join(&each));
    }
    program.add_all(&parts)
}

/// What each code costs by a guide's probabilities.
fn costs<P: Program>(
    program: &mut P,
    guide: &Guide,
    coefficients: ArrayView2<'_, f64>,
    (row, shape): (&Row<P::Value>, &Shape),
    group: Option<&P::Value>,
) -> Result<P::Value> {
    let mut bins = Vec::new();
    for (number, edges) in row.dense.iter().zip(&guide.binning.edges) {
        bins.push(program.bin(number, edges));
    }
    for ((code, own), &levels) in row.codes.iter().zip(&guide.binning.levels).zip(&shape.levels) {
        let bin = |level: usize| own.binary_search(&(level as u32)).unwrap_or(own.len());
        bins.push(mapped(program, code, (0..=levels).map(bin)));
    }
    bins.extend(group.cloned());
    let bins = program.join(&bins);

    let share = 1.0 / (guide.folds.len() * guide.attributes.len()) as f64;
    let mut parts = Vec::new();
    for fold in &guide.folds {
        let of_class = margins(program, &bins, &fold.of_class, |_| true, None)?;
        let of_class = outcomes(program, of_class, fold.of_class.len());
        for ((attribute, stacked), forests) in guide.attributes.stacked().zip(guide.forests_of()) {
            // Most trees for the group never ask for the class, and are walked once.
            let (forests, given) = (&fold.of_group[forests], guide.binning.width());
            let asks = |tree: &Tree| tree.splits.iter().any(|split| split.column as usize == given);
            let common = margins(program, &bins, forests, |tree| !asks(tree), None)?;
            for class in 0..guide.classes {
                let strata =
                    (stacked.start..).take(attribute.parts()).map(|at| at * guide.classes + class);
                let prices = coefficients.t().select(Axis(0), &Vec::from_iter(strata)) * share;
                let own = margins(program, &bins, forests, asks, Some((given, class as u8)))?;
                let within = match (common.as_ref().zip(own), group) {
                    (Some((common, own)), _) => {
                        let margins = program.binary(common, Add, &own);
                        let of_group = outcomes(program, Some(margins), forests.len());
                        program.product(&of_group, prices.view())
                    }
                    (None, Some(group)) => {
                        let places =
                            Vec::from_iter(attribute.of_crossed.iter().map(|&at| at.into()));
                        program.look_up(group, prices.select(Axis(0), &places).view())
                    }
                    (None, None) => program.constant(&prices.row(0).to_vec()),
                };
                let of_class = program.pick(&of_class, class..class + 1);
                parts.push(program.binary(&of_class, Multiply, &within));
            }
        }
    }
    Ok(program.add_all(&parts))
}

/// What some of the trees of each forest add up to. A forest's start is counted where nothing is `given`.
fn margins<P: Program>(
    program: &mut P,
    bins: &P::Value,
    forests: &[Forest],
    is_taken: impl Fn(&Tree) -> bool,
    given: Option<(usize, u8)>,
) -> Result<Option<P::Value>> {
    let nodes = |forest: &Forest| {
        let start = Node::leaf(if given.is_none() { forest.start } else { 0.0 });
        let trees = forest.trees.iter().filter(|tree| is_taken(tree));
        std::iter::once(start).chain(trees.map(|tree| Node::new(tree, given))).collect()
    };
    let forests = forests.iter().map(nodes).collect::<Result<Vec<Vec<Node>>>>()?;
    Ok((!forests.is_empty()).then(|| program.forests(bins, &forests)))
}

/// The outcomes' probabilities, from the log-odds of so many forests.
fn outcomes<P: Program>(program: &mut P, margins: Option<P::Value>, forests: usize) -> P::Value {
    let one = program.constant(&[1.0]);
    let Some(margins) = margins else { return one };
    let margins = program.at_least(&margins, LEAST_EXPONENT);
    let against = program.with_constant(&margins, Multiply, -1.0);
    let odds = exp(program, &against);
    let odds = program.with_constant(&odds, Add, 1.0);
    let probabilities = program.binary(&one, Divide, &odds);
    if forests == 1 {
        let first = program.binary(&one, Subtract, &probabilities);
        return program.join(&[first, probabilities]);
    }
    let total = program.sum(&probabilities);
    program.binary(&probabilities, Divide, &total)
}
