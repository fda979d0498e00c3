//! Names, texts and numbers, in the one form that SQLite, DuckDB and PostgreSQL all read alike.

pub const ZERO: &str = "CAST(0 AS DOUBLE PRECISION)";
/// A smaller factor could underflow, which PostgreSQL takes for an error.
const NEGLIGIBLE: f64 = 1e-100;

pub fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A factor or a term, of which the last bit does not matter. `None` if it counts for nothing.
pub fn rounded(number: f64) -> Option<String> {
    // With an exponent, DuckDB takes a double and not a decimal.
    (number.abs() >= NEGLIGIBLE).then(|| match number < 0.0 {
        true => format!("({number:e})"),
        false => format!("{number:e}"),
    })
}

/// A number to the bit. SQLite can misread the last digit of a long decimal, so that is written as a whole
/// number and powers of two.
pub fn exact(number: f64) -> String {
    if (number * 1024.0).fract() == 0.0 && number.abs() < 1e5 {
        return rounded(number).unwrap_or_else(|| ZERO.into());
    }
    let (mut whole, mut exponent) = (number, 0_i32);
    while whole.fract() != 0.0 {
        (whole, exponent) = (whole * 2.0, exponent - 1);
    }
    while whole.abs() > 2_f64.powi(53) {
        (whole, exponent) = (whole / 2.0, exponent + 1);
    }
    let (sign, bits) = (if exponent < 0 { '/' } else { '*' }, exponent.unsigned_abs());
    let powers =
        (0..bits).step_by(62).map(|done| format!(" {sign} {}", 1_u64 << (bits - done).min(62)));
    format!("(CAST({whole} AS DOUBLE PRECISION){})", String::from_iter(powers))
}
