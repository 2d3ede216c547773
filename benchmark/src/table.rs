//! Figures with their spread, printed as Markdown.

use std::fmt::{self, Display};

use serde::Serialize;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub median: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Spread> {
        let mut sorted: Vec<f64> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let (least, most) = (*sorted.first()?, *sorted.last()?);
        Some(Spread {
            median: sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]),
            least,
            most,
        })
    }
}

impl Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [median, least, most] = [self.median, self.least, self.most].map(number);
        if least == most { write!(out, "{median}") } else { write!(out, "{median} ({least}–{most})") }
    }
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    Spread::of(samples).map_or(f64::NAN, |spread| spread.median)
}

/// With no more digits than a timing deserves.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => 0,
        1.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("–".into(), |value| value.to_string())
}

pub fn print_head(names: &[&str]) {
    println!("| {} |\n|{}", names.join(" | "), "---|".repeat(names.len()));
}

pub fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_is_the_median_and_the_range() {
        let shown = |samples: &[f64]| or_dash(Spread::of(samples.iter().copied()));
        assert_eq!(shown(&[]), "–");
        assert_eq!(shown(&[0.25]), "0.25");
        assert_eq!(shown(&[300.0, 2.0, 4.0]), "4.0 (2.0–300)");
        assert_eq!(shown(&[8.0, 1.0, 2.0, 4.0]), "3.0 (1.0–8.0)");
    }
}
