//! Who attempts a task: deepcode on a live or a scripted model, or any other agent's command.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use deepcode_benchmark::{Reply, Stage};
use serde_json::json;

use super::report::{Prices, Report};
use super::task::Task;
use crate::process::{Log, Process, locate, tail};

/// For deepcode to stop by itself and report what it spent.
const GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Agent {
    /// The build to run
    #[arg(long, value_name = "PATH", default_value = "target/release/deepcode")]
    deepcode: PathBuf,
    /// The model for deepcode [default: deepseek-flash]
    #[arg(long, value_name = "MODEL", requires = "prices")]
    model: Option<String>,
    /// Run another agent: a shell command, which finds its task in $PROMPT and its allowance in $ALLOWANCE
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["deepcode", "model", "scripted", "flags"])]
    command: Option<String>,
    /// Prove the runner at no cost: deepcode on the stand-in, whose model writes the solution or only claims to
    #[arg(long, value_name = "SCRIPT")]
    scripted: Option<Script>,
    /// More flags for deepcode, such as `-- --tools minimal`. The mode is accept, unless they give one
    #[arg(last = true)]
    flags: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Script {
    Solve,
    Fail,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub cost: f64,
    pub prices: Prices,
    pub time: Duration,
}

pub struct Work {
    pub report: Report,
    pub time: Duration,
    /// What went wrong, if the agent did not end well.
    pub trouble: Option<String>,
}

impl Agent {
    pub fn check(&self) -> Result<()> {
        if self.command.is_some() {
            return Ok(());
        }
        locate(&self.deepcode)?;

        let has_key = ["DEEPSEEK_API_KEY", "DEEPCODE_API_KEY"].iter().any(|name| env::var_os(name).is_some());
        ensure!(
            has_key || self.scripted.is_some(),
            "set DEEPSEEK_API_KEY: each attempt has an empty home folder, so no saved key is seen"
        );
        Ok(())
    }

    pub fn work(&self, stage: &Stage, task: &Task, limits: Limits) -> Result<Work> {
        let (mut command, limit) = match (&self.command, self.scripted) {
            (Some(line), _) => {
                let mut command = live(stage, "sh".into());
                command
                    .args(["-c", line])
                    .env("PROMPT", &task.prompt)
                    .env("ALLOWANCE", limits.cost.to_string());
                (command, limits.time)
            }
            (None, script) => (self.deepcode(stage, task, script, limits)?, limits.time + GRACE),
        };
        let (out, err) = (Log::new()?, Log::new()?);
        let mut process = Process::spawn(command.stdout(out.writer()?).stderr(err.writer()?))?;
        let trouble = match process.wait(limit) {
            Some(0) => None,
            Some(code) => Some(format!("the agent ended with {code}: {}", tail(&err.text()))),
            None => Some("the agent ran out of time".into()),
        };
        Ok(Work { report: Report::read(&out.text()), time: process.started.elapsed(), trouble })
    }

    fn deepcode(
        &self,
        stage: &Stage,
        task: &Task,
        script: Option<Script>,
        limits: Limits,
    ) -> Result<Command> {
        let binary = locate(&self.deepcode)?;
        let mut command = if script.is_some() { stage.program(binary) } else { live(stage, binary) };
        // It must count its allowance as the budget does, whatever the host, hour or locale.
        let (model, [cached, uncached, output]) =
            (self.model.as_deref().unwrap_or("deepseek-flash"), limits.prices.0);
        stage.settings(
            json!({"prices": {model: {"USD": {"cached": cached, "uncached": uncached, "output": output}}}}),
        );
        command.args(["--model", model]);
        if script == Some(Script::Solve) {
            for (number, (name, bytes)) in task.solution()?.into_iter().enumerate() {
                // Through the shell, which every tool set has, and with a slip for the report to count.
                let (from, to) = (stage.put_home(format!("solution{number}"), bytes), name.display());
                let copy = format!("mkdir -p \"$(dirname '{to}')\" && cp '{}' '{to}'", from.display());
                stage.script([Reply::call("bash", json!({"command": copy, "timeoutMs": "60000"}))]);
            }
        }
        let sets_mode = |flag: &String| {
            ["--mode", "-y", "--yolo", "--auto-approve"].contains(&flag.split('=').next().unwrap_or_default())
        };
        if !self.flags.iter().any(sets_mode) {
            command.args(["--mode", "accept"]);
        }
        command.args(["-q", "--output-format", "json", "--max-cost", &limits.cost.to_string()]);
        command
            .args(["--timeout", &limits.time.as_secs().to_string()])
            .args(&self.flags)
            .args(["-n", &task.prompt]);
        Ok(command)
    }
}

/// With the caller's environment, for its keys, but none of the caller's settings, memory or skills.
fn live(stage: &Stage, program: PathBuf) -> Command {
    stage.settings(json!({"env": null, "providers": null}));
    let mut command = Command::new(program);
    let moved =
        stage.environment().into_iter().filter(|(name, _)| ["HOME", "RUSTUP_HOME"].contains(&name.as_str()));
    command.current_dir(stage.work()).stdin(Stdio::null()).envs(moved).env_remove("DEEPCODE_HOME");
    command
}
