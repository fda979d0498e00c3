//! Learns a metric from class labels and searches with it: `cargo run --release --example metric`

use fairmetric::{MetricParams, ReadOptions, RunOptions, Table};

fn main() -> fairmetric::Result<()> {
    let wine = Table::read("datasets/wine.csv", &ReadOptions::new())?;
    let fit = MetricParams::new().labels("cultivar").holdout(0.3).fit(&wine)?;
    println!("nearest-neighbour accuracy on held-out rows: {:.3}", fit.knn_accuracy.unwrap());

    let nearest = fit.model.neighbours(Some(&wine), None, 3, &RunOptions::new())?;
    println!("the rows nearest to the first are {}", nearest.rows.row(0));
    Ok(())
}
