//! The live task suite: real tasks with hidden tests, for a real model.

mod agent;
mod report;
mod task;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::agent::{Agent, Limits};
pub use self::report::FLASH_PRICES;
use self::report::{Outcome, Prices};
use self::task::Task;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show that each task's hidden tests fail at the start, and pass with its reference solution
    Verify(Selection),
    /// Have an agent attempt the tasks. Unless it is scripted, this spends money
    Run(Box<Run>),
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only these tasks
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    only: Vec<String>,
    /// The folder of tasks
    #[arg(long, value_name = "FOLDER", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/tasks"), hide_default_value = true)]
    suite: PathBuf,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    selection: Selection,
    /// The most to spend in all. An attempt starts only if its whole allowance still fits
    #[arg(long, value_name = "USD")]
    budget: f64,
    /// The most to spend on one attempt
    #[arg(long, value_name = "USD", default_value_t = 0.25)]
    allowance: f64,
    /// The most time for one attempt
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    timeout: u64,
    /// How often each task is attempted
    #[arg(long, value_name = "N", default_value_t = 3)]
    repeats: usize,
    /// USD for a million cached, uncached and output tokens [default: those of deepseek-flash at peak hours]
    #[arg(long, value_name = "CACHED,UNCACHED,OUTPUT")]
    prices: Option<Prices>,
    /// Add a line of JSON to this file for each attempt
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    agent: Agent,
}

impl Action {
    pub fn run(self) -> Result<bool> {
        match self {
            Action::Verify(selection) => verify(&Task::load(&selection.suite, &selection.only)?),
            Action::Run(run) => run.attempt_all(),
        }
    }
}

fn verify(tasks: &[Task]) -> Result<bool> {
    let mut sound = true;
    for task in tasks {
        let verdict = task.verify();
        sound &= verdict.is_ok();
        println!(
            "{}: {}",
            task.name,
            verdict.map_or_else(|error| format!("{error:#}"), |()| "fails before, passes after".into())
        );
    }
    Ok(sound)
}

impl Run {
    /// Succeeds if every attempt was made, whatever the score.
    fn attempt_all(&self) -> Result<bool> {
        ensure!(
            0.0 < self.allowance && self.allowance <= self.budget,
            "--allowance must be above 0 and within --budget"
        );
        let tasks = Task::load(&self.selection.suite, &self.selection.only)?;
        self.agent.check()?;
        let limits = Limits {
            cost: self.allowance,
            prices: self.prices.unwrap_or(FLASH_PRICES),
            time: Duration::from_secs(self.timeout),
        };
        let open = |path: &PathBuf| {
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(path)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let mut record = self.json.as_ref().map(open).transpose()?;

        // Round by round, so that a budget that runs out leaves the tasks evenly tried.
        let (mut outcomes, mut spent) = (Vec::new(), 0.0);
        for task in (0..self.repeats).flat_map(|_| &tasks) {
            if spent + limits.cost > self.budget + 1e-9 {
                break;
            }
            let outcome = self.attempt(task, limits).with_context(|| task.name.clone())?;
            eprintln!(
                "{}: {}",
                task.name,
                outcome.failure.as_ref().map_or("solved".into(), |why| format!("not solved: {why}"))
            );
            if let Some(file) = &mut record {
                writeln!(file, "{}", serde_json::to_string(&outcome)?)?;
            }
            spent += outcome.cost.unwrap_or(limits.cost);
            outcomes.push(outcome);
        }
        report::print(&tasks, &outcomes);
        let unmade = self.repeats * tasks.len() - outcomes.len();
        if unmade > 0 {
            println!("\nThe budget ran out with {unmade} attempts to go.");
        }
        Ok(unmade == 0)
    }

    fn attempt(&self, task: &Task, limits: Limits) -> Result<Outcome> {
        let stage = task.fresh_copy()?;
        let work = self.agent.work(&stage, task, limits)?;
        let failure = task.grade(&stage)?.map(|failure| {
            work.trouble.iter().fold(failure, |failure, trouble| format!("{failure} ({trouble})"))
        });

        let cost = work
            .report
            .tokens
            .map(|tokens| limits.prices.cost(tokens.cached, tokens.uncached, tokens.output));
        Ok(Outcome {
            task: task.name.clone(),
            failure,
            cost,
            seconds: work.time.as_secs_f64(),
            report: work.report,
        })
    }
}
