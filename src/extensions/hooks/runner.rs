//! Runs one hook, and remembers how that went.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::process::Command;

use super::config::{Hook, Program, Timing};
use super::{Caller, MAX_STOP_BLOCKS, reply};
use crate::deepseek::Network;
use crate::extensions::plugins::expand;
use crate::protocol::{Text, text};
use crate::settings::{Dirs, Settings};
use crate::workspace::process::{self, Captured, Environment};
use crate::workspace::strings::{clip, one_line};

const MAX_OUTPUT_BYTES: usize = 100_000;

pub struct Runner {
    pub hook: Hook,
    pub dirs: Dirs,
    pub environment: Environment,
    network: Network,
    /// In its environment, and also written out wherever its command has `${NAME}`.
    variables: Vec<(String, String)>,
    pub last_run: Mutex<Option<Text>>,
    /// The keys of its replies that the user has been told we do not use.
    pub named_keys: Mutex<HashSet<String>>,
    /// Since the user's last prompt.
    pub wakes: AtomicU32,
}

impl Runner {
    pub fn new(hook: Hook, settings: &Settings, environment: Environment) -> Self {
        let project = settings.dirs.project.display().to_string();
        let mut variables = Vec::from(
            ["CLAUDE_PROJECT_DIR", "DEEPCODE_PROJECT_DIR"].map(|name| (name.to_owned(), project.clone())),
        );
        variables.extend(hook.origin.plugin.iter().flat_map(|plugin| plugin.variables(settings)));
        let (last_run, named_keys, wakes) = Default::default();
        Self {
            hook,
            dirs: settings.dirs.clone(),
            environment,
            network: Network::of(settings),
            variables,
            last_run,
            named_keys,
            wakes,
        }
    }

    /// As the start of a sentence.
    pub fn title(&self) -> Text {
        text!("The {} hook `{}`", "{} 钩子 `{}`", self.hook.event, clip(&self.hook.program.to_string(), 60))
    }

    pub fn start(self: &Arc<Self>, caller: &Caller, payload: String, env_file: Option<PathBuf>) {
        let (runner, caller) = (self.clone(), caller.clone());
        tokio::spawn(async move {
            let Ok(ran) = runner.run(&caller, &payload, env_file.as_deref()).await else { return };
            match &runner.hook.timing {
                Timing::Waking(opening) if ran.exit == Some(2) => {
                    let opening = opening.clone().unwrap_or_else(|| format!("{} says:", runner.title()));
                    // A Stop hook that always objects would otherwise keep the model going for ever.
                    let wakes = runner.wakes.fetch_add(1, Relaxed) < MAX_STOP_BLOCKS;
                    (caller.tell_later)(format!("{opening} {}", reply::said(&ran)), wakes);
                }
                Timing::Awaited => {}
                _ => reply::late_context(&ran).into_iter().for_each(|text| (caller.tell_later)(text, false)),
            }
        });
    }

    /// The error completes [`Self::title`].
    pub async fn run(
        &self,
        caller: &Caller,
        payload: &str,
        env_file: Option<&Path>,
    ) -> Result<Captured, Text> {
        let (started, timeout) = (Instant::now(), self.hook.timeout);
        // A reply may hold the call's whole input or output again, escaped more thoroughly than we do.
        let max_bytes =
            MAX_OUTPUT_BYTES + if self.hook.event.contains("ToolUse") { 3 * payload.len() } else { 0 };
        let run = async |mut command: Command| {
            command.current_dir(self.folder(caller)).envs(self.variables.clone());
            command.envs(env_file.map(|file| ("CLAUDE_ENV_FILE", file)));
            let ran = process::capture(command, payload.as_bytes(), timeout, max_bytes).await;
            ran.map_err(|error| text!("could not start: {error}", "无法启动：{error}"))
        };
        let result = match &self.hook.program {
            Program::Shell(script) => run(self.shell(script)).await,
            Program::PowerShell(script) => run(self.powershell(script)).await,
            Program::Direct(program, arguments) => run(self.direct(program, arguments)).await,
            Program::Http(endpoint) => {
                match tokio::time::timeout(
                    timeout,
                    endpoint.post(payload, &self.environment, &self.network, max_bytes),
                )
                .await
                {
                    Ok(answer) => answer.map_err(|error| text!("failed: {error:#}", "失败：{error:#}")),
                    Err(_) => Ok(Captured { timed_out: true, ..Captured::default() }),
                }
            }
            Program::Unsupported(_) => Err(text!("cannot run in deepcode", "无法在 deepcode 中运行")),
        };
        let result = match result {
            Ok(ran) if ran.timed_out => {
                Err(text!("was stopped at its timeout of {timeout:?}", "超时（{timeout:?}），已被中止"))
            }
            other => other,
        };
        *self.last_run.lock() = Some(summary(&result, started.elapsed()));
        result
    }

    /// A remote sandbox's folder is not here.
    pub fn folder<'a>(&'a self, caller: &'a Caller) -> &'a Path {
        if caller.cwd.is_dir() { &caller.cwd } else { &self.dirs.cwd }
    }

    /// Some hooks put `${CLAUDE_PLUGIN_ROOT}` in single quotes. A value that could be syntax is left to the shell.
    fn shell(&self, script: &str) -> Command {
        let is_plain = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "/:._-".contains(c));
        let plain = Vec::from_iter(self.variables.iter().filter(|(_, value)| is_plain(value)).cloned());
        process::shell_command(&expand(&self.with_options(script), &plain), &self.environment)
    }

    fn powershell(&self, script: &str) -> Command {
        let spelt =
            Vec::from_iter(self.variables.iter().map(|(name, _)| (name.clone(), format!("${{env:{name}}}"))));
        let program =
            if cfg!(windows) && which::which_global("pwsh").is_err() { "powershell" } else { "pwsh" };
        let mut command = process::command(program, &self.environment);
        command.args([
            "-NoProfile",
            "-NonInteractive",
            "-Command",
            &expand(&self.with_options(script), &spelt),
        ]);
        command
    }

    fn direct(&self, program: &str, arguments: &[String]) -> Command {
        let fill = |word: &str| expand(&self.with_options(word), &self.variables);
        let mut command = process::command(fill(program), &self.environment);
        command.args(arguments.iter().map(|word| fill(word)));
        command
    }

    fn with_options(&self, text: &str) -> String {
        let plugin = self.hook.origin.plugin.as_ref();
        plugin.map_or_else(|| text.to_owned(), |plugin| plugin.with_options_as_variables(text))
    }
}

fn summary(result: &Result<Captured, Text>, elapsed: Duration) -> Text {
    match result {
        Ok(ran) => {
            let text = text!(
                "{} in {} ms  {}",
                "{}，用时 {} ms  {}",
                reply::ending(ran),
                elapsed.as_millis(),
                one_line(&ran.stderr)
            );
            text.map(|text| clip(text.trim_end(), 120))
        }
        Err(problem) => problem.clone(),
    }
}
