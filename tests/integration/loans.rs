//! A simulated table of loans, in which it is known what each column does.

use rand::RngExt;

use crate::support::{Scratch, points, random};

pub const FIT: &str = "fit lfr train.csv --sensitive team --target paid --max-iter 40 -o m.json";

/// `debt` decides the outcome, and `hours` follows the team.
pub fn loans(rows: usize, seed: u64) -> String {
    let (values, mut random) = (points(rows, 4, seed), random(seed));
    let line = |x: fairmetric::ndarray::ArrayView1<'_, f64>| {
        let team = random.random_range(0..2_u8);
        let (town, region) = (random.random_range(0..4_u8), random.random_range(0..3_u8));
        let (age, hours, debt) =
            (45.0 + 9.0 * x[0], 30.0 + 4.0 * (x[1] + f64::from(team)), 900.0 + 200.0 * x[2]);
        let paid = if x[2] + 0.1 * x[3] < 0.0 { "yes" } else { "no" };
        format!(
            "{age:.0},{hours:.1},{debt:.2},t{town},r{region},{},{paid}\n",
            ["a", "b"][usize::from(team)]
        )
    };
    "age,hours,debt,town,region,team,paid\n".to_owned()
        + &values.rows().into_iter().map(line).collect::<String>()
}

pub fn with_loans() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("train.csv", loans(2000, 0));
    scratch.write("test.csv", loans(1000, 1));
    scratch
}
