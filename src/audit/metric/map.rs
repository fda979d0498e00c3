//! A flat picture of a metric's items: their two principal components.

use ndarray::{Array1, Array2, Axis};

use crate::audit::sampling::{RandomChoice, sample};
use crate::data::{Columns, FeatureSource};
use crate::diagnostic::Notices;
use crate::io::Table;
use crate::metric::MetricModel;
use crate::run::random;

const MOST_POINTS: usize = 1000;
/// Points × dimensions, which bounds the time and the memory for a very wide metric.
const MOST_CELLS: usize = 1 << 21;
const ITERATIONS: usize = 100;

#[derive(Clone, Debug)]
pub(in crate::audit) struct Map {
    pub points: Vec<MapPoint>,
    /// The number of items that the points were drawn from.
    pub items: usize,
    /// The share of the points' variance that the two axes hold.
    pub explained: f64,
    /// The labels, if the metric was fitted on some and the table has them.
    pub classes: Vec<String>,
}

#[derive(Clone, Debug)]
pub(in crate::audit) struct MapPoint {
    pub at: [f64; 2],
    pub name: Option<String>,
    pub class: Option<u32>,
}

impl Map {
    /// `None` when the metric puts all items in one place.
    pub fn new(
        seed: u64,
        model: &MetricModel,
        source: &dyn FeatureSource,
        table: Option<&Table>,
    ) -> Option<Self> {
        let items = table.map_or(model.parameters.ncols(), Table::rows);
        let most = (MOST_CELLS / (model.rank() + source.shape().dense)).clamp(3, MOST_POINTS);
        let rows = sample(&Vec::from_iter(0..items as u32), most, seed);
        let mut points = model.embed(&source.encode(&rows));
        points -= &points.mean_axis(Axis(0))?;
        let variance = points.pow2().sum();
        if !variance.is_normal() {
            return None;
        }
        points /= variance.sqrt();
        let mut random = RandomChoice::Directions.stream(seed);
        let [x, y] = [(); 2].map(|()| {
            let start = Array1::from_shape_fn(points.ncols(), |_| random::normal(&mut random));
            remove_longest_axis(&mut points, start)
        });

        // The table need not have the columns that named and labelled the training rows.
        let ids = table.zip(model.id()).and_then(|(table, id)| table.text(id).ok());
        let names = model.items().or(ids.as_deref());
        let (classes, class_of) = (table.zip(model.labels.as_deref()))
            .and_then(|(table, name)| {
                Columns::new(table, &model.encoder()?.missing, &[name]).get(name).ok()
            })
            .map(|cells| cells.classes(&mut Notices::default()))
            .unwrap_or_default();
        let point = |(index, &row): (usize, &u32)| MapPoint {
            at: [x[index], y[index]],
            name: names.map(|names| names[row as usize].clone()),
            class: class_of.get(row as usize).copied().flatten(),
        };
        Some(Self {
            points: rows.iter().enumerate().map(point).collect(),
            items,
            explained: x.dot(&x) + y.dot(&y),
            classes,
        })
    }
}

/// Finds the direction of most variance by power iteration, takes it out of the centred `points`,
/// and returns their coordinates along it.
fn remove_longest_axis(points: &mut Array2<f64>, mut axis: Array1<f64>) -> Array1<f64> {
    for _ in 0..ITERATIONS {
        let along = points.dot(&axis);
        axis.fill(0.0);
        points.rows().into_iter().zip(along).for_each(|(point, at)| axis.scaled_add(at, &point));
        axis /= axis.dot(&axis).sqrt().max(f64::MIN_POSITIVE);
    }
    let along = points.dot(&axis);
    for (mut point, at) in points.rows_mut().into_iter().zip(&along) {
        point.scaled_add(-at, &axis);
    }
    along
}
