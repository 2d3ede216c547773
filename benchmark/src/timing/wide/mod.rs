//! Wide timings: each feature, through each interface, at two sizes.

mod attempts;
mod background;
mod case;
mod commands;
mod diagnostics;
mod extensions;
mod files;
mod history;
mod network;
mod observation;
mod page;
mod pictures;
mod remote;
mod repository;
mod review;
mod screen;
mod shells;
mod vscode;

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use deepcode_benchmark::Stage;
use serde::Serialize;

use self::case::{Case, Interface, Target, Trial};
use super::{Common, attempt, inputs, isolation};
use crate::process::locate;
use crate::table::{self, Spread, number, or_dash};

/// How much faster than its input a figure may seem to grow, for noise.
const TOLERANCE: f64 = 1.3;
/// Below this many milliseconds or megabytes, a ratio says nothing.
const NOISE: f64 = 2.0;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: Common,
    /// Only through these [default: all]
    #[arg(long, value_name = "INTERFACE,…", value_delimiter = ',')]
    through: Vec<Interface>,
    /// Only the cases that have a target
    #[arg(long)]
    targets: bool,
}

/// A stage with its input.
struct Prepared {
    stage: Stage,
    size: usize,
    counter: Cell<usize>,
}

#[derive(Clone, Copy, Serialize)]
struct Measured {
    size: usize,
    ms: Spread,
    mb: Spread,
}

#[derive(Serialize)]
struct Row {
    case: String,
    interface: Interface,
    unit: &'static str,
    target: Option<Target>,
    sizes: Vec<Measured>,
    failure: Option<String>,
}

pub fn run(options: &Options) -> Result<bool> {
    let common = &options.common;
    if let Err(error) = isolation::enter() {
        eprintln!("note: {error:#}; going on, since only deepcode runs and its host is loopback");
    }
    super::warn_if_unoptimised();
    let binary = locate(&common.deepcode)?;
    let all = [
        files::CASES,
        repository::CASES,
        attempts::CASES,
        observation::CASES,
        commands::CASES,
        network::CASES,
        history::CASES,
        background::CASES,
        review::CASES,
        screen::CASES,
        page::CASES,
        vscode::CASES,
        pictures::CASES,
        extensions::CASES,
        diagnostics::CASES,
        remote::CASES,
        shells::CASES,
    ];
    let mut cases = common.choose(all.into_iter().flatten(), |case| case.name)?;
    cases.retain(|case| {
        options.interfaces(case).next().is_some() && (case.target.is_some() || !options.targets)
    });

    println!("Median (least–most) of {} runs. Peak memory includes child processes.\n", common.repeats);
    table::print_head(&["Case", "Through", "Size", "Time, ms", "Peak, MB", "Target", "Verdict"]);
    let mut rows = Vec::new();
    for group in cases.chunk_by(|a, b| std::ptr::eq(a.input, b.input)) {
        let (input, usual) = (group[0].input, group[0].input.sizes[0]);
        let generate = |size| prepare(&binary, |stage| (input.prepare)(stage, size).map(|()| size));
        let stages: Result<Vec<_>> =
            input.sizes.iter().map(|size| generate(size / usual * common.scaled(usual))).collect();
        rows.extend(options.measure(group, &stages, ""));
        if let Some(origin) = common.repo.as_ref().filter(|_| std::ptr::eq(input, &repository::REPOSITORY)) {
            let stage = prepare(&binary, |stage| inputs::clone_repository(stage, origin));
            rows.extend(options.measure(group, &stage.map(|stage| vec![stage]), ", real"));
        }
        common.save(&rows)?;
    }
    let faults = rows.iter().filter(|row| !row.faults().is_empty()).count();
    println!("\n{faults} of {} rows have a fault.", rows.len());
    Ok(faults == 0)
}

fn prepare(binary: &Path, fill: impl FnOnce(&Stage) -> Result<usize>) -> Result<Prepared> {
    attempt(|| {
        let stage = Stage::new(binary);
        Ok(Prepared { size: fill(&stage)?, stage, counter: Cell::new(0) })
    })
}

impl Options {
    fn interfaces(&self, case: &Case) -> impl Iterator<Item = Interface> {
        case.interfaces
            .iter()
            .copied()
            .filter(|interface| self.through.is_empty() || self.through.contains(interface))
    }

    /// Prints each row as soon as it is known.
    fn measure(&self, cases: &[&Case], stages: &Result<Vec<Prepared>>, suffix: &str) -> Vec<Row> {
        let pairs =
            cases.iter().flat_map(|case| self.interfaces(case).map(move |interface| (case, interface)));
        let rows = pairs.map(|(case, interface)| {
            let mut sizes = Vec::new();
            let outcome =
                stages.as_ref().map_err(|error| anyhow!("no input: {error:#}")).and_then(|stages| {
                    stages.iter().try_for_each(|stage| {
                        self.repeat(case, interface, stage).map(|measured| sizes.push(measured))
                    })
                });
            let failure = outcome.err().map(|error| format!("{error:#}"));
            Row {
                case: format!("{}{suffix}", case.name),
                interface,
                unit: case.input.unit,
                target: case.target,
                sizes,
                failure,
            }
        });
        rows.inspect(Row::print).collect()
    }

    fn repeat(&self, case: &Case, interface: Interface, prepared: &Prepared) -> Result<Measured> {
        let Prepared { stage, size, counter } = prepared;
        let trial = Trial { stage, size: *size, interface, counter };
        let samples =
            (0..self.common.repeats).map(|_| attempt(|| (case.run)(&trial))).collect::<Result<Vec<_>>>()?;
        let spreads = Spread::of(samples.iter().map(|sample| sample.ms))
            .zip(Spread::of(samples.iter().map(|sample| sample.mb)));
        spreads
            .map(|(ms, mb)| Measured { size: *size, ms, mb })
            .ok_or_else(|| anyhow!("nothing was measured"))
    }
}

impl Row {
    /// `None` unless it has a target and was measured at that target's size.
    fn meets_target(&self) -> Option<bool> {
        let target = self.target?;
        let Measured { ms, mb, .. } = self.sizes.iter().find(|measured| measured.size == target.at)?;
        Some(
            [(ms, target.ms), (mb, target.mb)]
                .iter()
                .all(|(spread, most)| most.is_none_or(|most| spread.median < most)),
        )
    }

    fn faults(&self) -> Vec<String> {
        let mut faults = Vec::from_iter(
            self.failure.iter().map(|failure| format!("FAILED: {}", failure.replace('|', "¦"))),
        );
        if self.meets_target() == Some(false) {
            faults.push("MISSED".into());
        }
        if let [small, large] = self.sizes[..] {
            let input = large.size as f64 / small.size as f64;
            for (what, small, large) in [("TIME", small.ms, large.ms), ("MEMORY", small.mb, large.mb)] {
                let growth = large.median / small.median.max(NOISE);
                if growth > input * TOLERANCE {
                    faults.push(format!("{what} GROWS {}× for {}×", number(growth), number(input)));
                }
            }
        }
        faults
    }

    fn print(&self) {
        let each =
            |show: fn(&Measured) -> String| self.sizes.iter().map(show).collect::<Vec<_>>().join(" → ");
        let target = self.target.map(|Target { at, ms, mb }| {
            let limits = [ms.map(|ms| format!("{ms} ms")), mb.map(|mb| format!("{mb} MB"))];
            format!("under {} at {at}", limits.into_iter().flatten().collect::<Vec<_>>().join(" and "))
        });
        let mut verdict = self.faults();
        match self.meets_target() {
            Some(true) => verdict.push("met".into()),
            None if self.target.is_some() && self.failure.is_none() => {
                verdict.push("not run at that size".into())
            }
            _ => {}
        }
        table::print_row(&[
            self.case.clone(),
            or_dash(self.interface.to_possible_value().map(|value| value.get_name().to_owned())),
            format!("{} {}", each(|measured| measured.size.to_string()), self.unit),
            each(|measured| measured.ms.to_string()),
            each(|measured| number(measured.mb.median)),
            target.unwrap_or_default(),
            verdict.join("; "),
        ]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(times: [f64; 2], target: Option<(usize, f64)>, expected: &[&str]) {
        let spread = |value| Spread::of([value]).unwrap();
        let sizes = [10, 100]
            .into_iter()
            .zip(times)
            .map(|(size, ms)| Measured { size, ms: spread(ms), mb: spread(9.0) })
            .collect();
        let target = target.map(|(at, ms)| Target { at, ms: Some(ms), mb: None });
        let row = Row {
            case: String::new(),
            interface: Interface::Headless,
            unit: "",
            target,
            sizes,
            failure: None,
        };
        assert_eq!(row.faults(), expected);
    }

    #[test]
    fn growth_and_targets_are_judged() {
        check([5.0, 55.0], None, &[]);
        check([5.0, 500.0], None, &["TIME GROWS 100× for 10.0×"]);
        check([0.1, 3.0], None, &[]);
        check([5.0, 55.0], Some((100, 50.0)), &["MISSED"]);
        check([5.0, 55.0], Some((10, 50.0)), &[]);
        check([5.0, 55.0], Some((1000, 1.0)), &[]);
    }
}
