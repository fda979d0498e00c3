//! Flag values with units.

use std::time::Duration;

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let scale = units.iter().find(|(unit, _)| *unit == &text[number.len()..])?.1;
    let value = number.trim().parse::<f64>().ok()? * scale;
    (value.is_finite() && value > 0.0).then_some(value)
}

/// A time such as `90s`, `15m` or `2h`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("", 1.0), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
    let duration =
        scaled(text, &units).filter(|&seconds| seconds < 1e10).map(Duration::from_secs_f64);
    duration.ok_or("expected a positive time such as 90, 90s, 15m or 2h")
}

pub fn bytes(text: &str) -> Result<u64, &'static str> {
    let (k, m, g) = (1024.0, 1024_f64.powi(2), 1024_f64.powi(3));
    let units = [
        [("", 1.0), ("b", 1.0), ("t", k * g)],
        [("k", k), ("kib", k), ("kb", 1e3)],
        [("m", m), ("mib", m), ("mb", 1e6)],
        [("g", g), ("gib", g), ("gb", 1e9)],
    ];
    let bytes = scaled(text, units.as_flattened()).map(|bytes| bytes as u64);
    bytes.ok_or("expected a size such as 512M, 2G or 1.5GB")
}

/// One character, or a word for those that are hard to type.
pub fn delimiter(text: &str) -> Result<char, &'static str> {
    match text.to_lowercase().as_str() {
        "tab" | "\\t" => Ok('\t'),
        "space" | "spaces" | "whitespace" => Ok(' '),
        _ => text.parse().map_err(|_| "expected one character, `tab` or `space`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_or_refused() {
        assert_eq!(
            ["90", "1.5m", "250ms"].map(|t| duration(t).unwrap().as_millis()),
            [90_000, 90_000, 250]
        );
        assert_eq!(["4096", "2G", "1.5 MB"].map(|t| bytes(t).unwrap()), [4096, 2 << 30, 1_500_000]);
        for text in ["", "-1", "0", "inf", "nan", "3 weeks", "1e400", "é"] {
            assert!(duration(text).is_err() && bytes(text).is_err(), "{text}");
        }
    }
}
