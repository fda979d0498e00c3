//! Numbers as a reader expects them.

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// A difference of two shares, in percentage points.
pub fn points(gap: f64) -> String {
    format!("{:.1}", 100.0 * gap)
}

/// As [`points`], rounded up, so that a bound stays true.
pub fn points_at_most(bound: f64) -> String {
    format!("{:.1}", (1000.0 * bound).ceil() / 10.0)
}

/// In whole percent and rounded down, so that a ratio under a limit does not read as that limit.
pub fn percent_at_least(ratio: f64) -> f64 {
    (100.0 * ratio + 1e-9).floor()
}

/// Keeps every digit that was asked for: 99.99% is not 100.0%.
pub fn confidence(share: f64) -> String {
    format!("{}%", (share * 1e12).round().min(1e12 - 1.0) / 1e10)
}

/// With thousands separated.
pub fn count(count: usize) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// About three significant digits, at any size.
pub fn amount(value: f64) -> String {
    let size = value.abs();
    if size == 0.0 {
        "0".to_owned()
    } else if !(1e-4..1e9).contains(&size) {
        format!("{value:.2e}")
    } else if size >= 1000.0 {
        format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as usize))
    } else {
        format!("{value:.*}", (2.0 - size.log10().floor()) as usize)
    }
}

/// A dash for a figure that is undefined.
pub fn or_dash(figure: Option<f64>, show: impl Fn(f64) -> String) -> String {
    figure.map_or_else(|| "–".to_owned(), show)
}
