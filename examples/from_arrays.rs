//! Fits a fair code to arrays in memory: `cargo run --release --example from_arrays`

use fairmetric::ndarray::Array2;
use fairmetric::{Form, LfrParams, Table};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn main() -> fairmetric::Result<()> {
    // Made-up applicants. The first feature decides the label, and is higher in one group.
    let groups: Vec<&str> = (0..4000).map(|row| ["north", "south"][row % 2]).collect();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let x = Array2::from_shape_fn((4000, 3), |(row, column)| {
        let shift = if column == 0 && groups[row] == "north" { 0.2 } else { 0.0 };
        random.random::<f32>() + shift
    });
    let hired: Vec<bool> = x.column(0).iter().map(|&skill| skill > 0.6).collect();

    let fit = LfrParams::new().fit_arrays(&x, &hired, &groups)?;
    println!("accuracy {:.3}, gap {:.3}", fit.train_accuracy.unwrap(), fit.train_gap);

    // New rows need only their features.
    let codes = fit.model.transform(&Table::from_array(&x)?, Form::Code)?;
    println!("the first row's code is {}", codes.values[[0, 0]]);
    Ok(())
}
