//! What an agent says that it used, and the summary of all attempts.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;

use super::task::Task;
use crate::table::{self, Spread, or_dash};

pub const FLASH_PRICES: Prices = Prices([0.006, 0.30, 1.20]);

/// USD for a million cached, uncached and output tokens. Every agent is priced alike, whatever the hour.
#[derive(Clone, Copy)]
pub struct Prices(pub [f64; 3]);

impl Prices {
    pub fn cost(self, cached: u64, uncached: u64, output: u64) -> f64 {
        self.0.iter().zip([cached, uncached, output]).map(|(price, tokens)| price * tokens as f64 / 1e6).sum()
    }
}

impl FromStr for Prices {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let prices: Option<Vec<f64>> =
            text.split(',').map(|price| price.trim().parse().ok().filter(|price| *price >= 0.0)).collect();
        prices
            .and_then(|prices| prices.try_into().ok())
            .map(Prices)
            .ok_or("give three prices, such as 0.006,0.3,1.2")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tokens {
    pub cached: u64,
    pub uncached: u64,
    pub output: u64,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub tokens: Option<Tokens>,
    steps: Option<u64>,
    /// How often each repair and guard fired.
    absorbed: BTreeMap<String, u64>,
}

impl Report {
    /// From the last line of JSON with a `usage`, as deepcode, Claude Code or Codex writes it.
    pub fn read(output: &str) -> Report {
        let mut objects = output.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let Some(result) = objects.find(|object| object["usage"].is_object()) else {
            return Report::default();
        };
        let count = |path: &str| result["usage"].pointer(path)?.as_u64();
        let deepcode =
            || Some([count("/tokens/cached")?, count("/tokens/uncached")?, count("/tokens/output")?]);
        let claude = || {
            let uncached = count("/input_tokens")? + count("/cache_creation_input_tokens").unwrap_or(0);
            Some([count("/cache_read_input_tokens")?, uncached, count("/output_tokens")?])
        };
        let codex = || {
            let cached = count("/cached_input_tokens")?;
            Some([cached, count("/input_tokens")?.checked_sub(cached)?, count("/output_tokens")?])
        };
        Report {
            tokens: deepcode().or_else(claude).or_else(codex).map(|[cached, uncached, output]| Tokens {
                cached,
                uncached,
                output,
            }),
            steps: result["steps"].as_u64().or(result["num_turns"].as_u64()),
            absorbed: serde_json::from_value(result["absorbed"].clone()).unwrap_or_default(),
        }
    }
}

#[derive(Serialize)]
pub struct Outcome {
    pub task: String,
    /// Why the hidden tests failed.
    pub failure: Option<String>,
    /// `None` if the agent did not report its tokens.
    pub cost: Option<f64>,
    pub seconds: f64,
    #[serde(flatten)]
    pub report: Report,
}

/// The 95% Wilson score interval of a proportion.
fn wilson(successes: usize, trials: usize) -> (f64, f64) {
    const Z: f64 = 1.959_964;
    let (hits, trials) = (successes as f64, trials as f64);
    let (centre, half) = (hits + Z * Z / 2.0, Z * (hits * (trials - hits) / trials + Z * Z / 4.0).sqrt());
    (((centre - half) / (trials + Z * Z)).max(0.0), ((centre + half) / (trials + Z * Z)).min(1.0))
}

fn solved(outcomes: &[&Outcome]) -> usize {
    outcomes.iter().filter(|outcome| outcome.failure.is_none()).count()
}

fn print_row(name: &str, outcomes: &[&Outcome]) {
    let tokens = || outcomes.iter().filter_map(|outcome| outcome.report.tokens);
    let (cached, uncached): (u64, u64) =
        (tokens().map(|tokens| tokens.cached).sum(), tokens().map(|tokens| tokens.uncached).sum());
    table::print_row(&[
        name.into(),
        format!("{} of {}", solved(outcomes), outcomes.len()),
        or_dash(
            outcomes
                .iter()
                .filter_map(|outcome| outcome.cost)
                .reduce(|a, b| a + b)
                .map(|cost| format!("{cost:.4}")),
        ),
        or_dash((cached * 100).checked_div(cached + uncached).map(|share| format!("{share}%"))),
        or_dash(Spread::of(outcomes.iter().filter_map(|outcome| Some(outcome.report.steps? as f64)))),
        or_dash(Spread::of(outcomes.iter().map(|outcome| outcome.seconds))),
    ]);
}

pub fn print(tasks: &[Task], outcomes: &[Outcome]) {
    let all: Vec<_> = outcomes.iter().collect();
    table::print_head(&["Task", "Solved", "Cost, USD", "Cached input", "Steps", "Seconds"]);
    for task in tasks {
        print_row(
            &task.name,
            &outcomes.iter().filter(|outcome| outcome.task == task.name).collect::<Vec<_>>(),
        );
    }
    print_row("all", &all);

    let (low, high) = wilson(solved(&all), all.len());
    println!(
        "\nSolved {} of {} attempts. 95% Wilson interval: {:.0}% to {:.0}%.",
        solved(&all),
        all.len(),
        low * 100.0,
        high * 100.0
    );
    if let unpriced @ 1.. = outcomes.iter().filter(|outcome| outcome.cost.is_none()).count() {
        println!(
            "{unpriced} attempts reported no tokens. Each took its whole allowance from the budget, and is left out of the cost."
        );
    }
    let mut absorbed = BTreeMap::<_, u64>::new();
    for (name, count) in outcomes.iter().flat_map(|outcome| &outcome.report.absorbed) {
        *absorbed.entry(name).or_default() += count;
    }
    if !absorbed.is_empty() {
        println!();
        table::print_head(&["Repair or guard", "Times"]);
        absorbed.iter().for_each(|(name, count)| table::print_row(&[name.to_string(), count.to_string()]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilson_intervals() {
        for (successes, trials, expected) in [
            (0, 10, "0.000 0.278"),
            (8, 10, "0.490 0.943"),
            (50, 100, "0.404 0.596"),
            (10, 10, "0.722 1.000"),
        ] {
            let (low, high) = wilson(successes, trials);
            assert_eq!(format!("{low:.3} {high:.3}"), expected);
        }
    }

    #[test]
    fn each_agents_usage_is_read() {
        for usage in [
            r#"{"tokens": {"cached": 90, "uncached": 10, "output": 5}}"#,
            r#"{"input_tokens": 8, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 90, "output_tokens": 5}"#,
            r#"{"input_tokens": 100, "cached_input_tokens": 90, "output_tokens": 5}"#,
        ] {
            let report = Report::read(&format!("working\n{{\"usage\": {usage}}}\n[]\n"));
            assert_eq!(report.tokens, Some(Tokens { cached: 90, uncached: 10, output: 5 }), "{usage}");
        }
        assert_eq!(Report::read("Done.").tokens, None);
    }
}
