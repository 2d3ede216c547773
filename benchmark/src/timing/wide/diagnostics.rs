//! A step whose edit a language server checks. The servers are those that `.ci/setup` installs.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use deepcode_benchmark::{Reply, Stage};
use serde_json::json;

use super::case::{CONVERSING, Case, HEADLESS, Input, Trial, case};
use crate::timing::session::Session;
use crate::timing::usage::Sample;

static PROJECT: Input = Input { unit: "files", sizes: &[50, 500], prepare };

pub static CASES: &[Case] = &[
    case("diagnostics-no-server", CONVERSING, &PROJECT, |trial| {
        trial.stage.env("PATH", trial.stage.home());
        let mut session = trial.start(&["-y"])?;
        session.step(PYTHON.plant(trial), "updated")?;
        session.last_step(PYTHON.plant(trial), "updated")
    }),
    case("diagnostics-ty", CONVERSING, &PROJECT, |trial| step(trial, "venv/bin", &PYTHON))
        .within(50, MOST, None),
    case("diagnostics-symbol", CONVERSING, &PROJECT, |trial| {
        let (session, ms) = settled(trial, "venv/bin", &PYTHON)?;
        session.conclude(ms)
    }),
    case("diagnostics-pyright", HEADLESS, &PROJECT, |trial| step(trial, "bin", &PYTHON))
        .within(50, MOST, None),
    case("diagnostics-typescript", HEADLESS, &PROJECT, |trial| step(trial, "bin", &TYPESCRIPT))
        .within(50, MOST, None),
    case("diagnostics-typescript5", HEADLESS, &PROJECT, |trial| step(trial, "typescript5/bin", &TYPESCRIPT))
        .within(50, MOST, None),
    case("diagnostics-rust", HEADLESS, &PROJECT, |trial| step(trial, "rust", &RUST)).within(50, MOST, None),
];

const MOST: Option<f64> = Some(300.0);

/// In its texts, `@` stands for a number.
struct Language {
    file: &'static str,
    source: &'static str,
    /// What a planted error goes before.
    mark: &'static str,
    error: &'static str,
}

const PYTHON: Language = Language {
    file: "m@.py",
    source: "import m0\ndef total(a: int) -> int:\n    # End\n    return m0.total(a)\n",
    mark: "# End",
    error: "v@: str = @\n    ",
};
const TYPESCRIPT: Language = Language {
    file: "m@.ts",
    source: "import * as m0 from './m0';\nexport function total(a: number): number {\n  // End\n  return m0.total(a);\n}\n",
    mark: "// End",
    error: "const v@: string = @;\n  ",
};
const RUST: Language = Language {
    file: "src/m@.rs",
    source: "pub fn total(a: i32) -> i32 {\n    // End\n    crate::m0::total(a)\n}\n",
    mark: "// End",
    error: "let _v@: bool = @;\n    ",
};

impl Language {
    /// An edit inside the function that every file calls.
    fn plant(&self, trial: &Trial) -> Reply {
        let new = self.error.replace('@', &trial.fresh().to_string()) + self.mark;
        let file = self.file.replace('@', "0");
        Reply::call("edit", json!({"file_path": file, "old_string": self.mark, "new_string": new}))
    }
}

fn prepare(stage: &Stage, files: usize) -> Result<()> {
    for language in [PYTHON, TYPESCRIPT, RUST] {
        (0..files).for_each(|n| drop(stage.put(language.file.replace('@', &n.to_string()), language.source)));
    }
    stage.put("src/lib.rs", String::from_iter((0..files).map(|n| format!("pub mod m{n};\n"))));
    stage.put("Cargo.toml", "[package]\nname = \"timed\"\nedition = \"2021\"\n");
    stage.put("tsconfig.json", "{}");
    stage.unset("DEEPCODE_DIAGNOSTICS");
    let rustup = std::env::var_os("RUSTUP_HOME").map(PathBuf::from);
    stage.env(
        "RUSTUP_HOME",
        rustup.or_else(|| Some(std::env::home_dir()?.join(".rustup"))).unwrap_or_default(),
    );
    Ok(())
}

/// A run whose server has reported a first edit, and the time that it then took to find a symbol.
fn settled<'a>(trial: &Trial<'a>, servers: &str, language: &Language) -> Result<(Session<'a>, f64)> {
    let servers = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/tools/servers").join(servers);
    trial.stage.env("PATH", format!("{}:{}", servers.display(), std::env::var("PATH")?));
    let mut session = trial.start(&["-y"])?;
    session.step(language.plant(trial), "updated")?;
    until_reported(&mut session)?;
    // This returns only when the server has nothing else in hand.
    let arguments = json!({"file_path": language.file.replace('@', "1"), "symbol": "total"});
    let find = Reply::call("use_tool", json!({"name": "find_symbol", "arguments": arguments}));
    session.step(find, "Defined at").map(|ms| (session, ms))
}

/// The second edit.
fn step(trial: &Trial, servers: &str, language: &Language) -> Result<Sample> {
    let mut session = settled(trial, servers, language)?.0;
    let ms = session.step(language.plant(trial), "updated")?;
    until_reported(&mut session)?;
    session.conclude(ms)
}

fn until_reported(session: &mut Session) -> Result<()> {
    for round in 0..300 {
        if session.request()?.news().contains("new errors") {
            return Ok(());
        }
        // In other words each time, or the model would be stopped for repeating itself.
        let command = format!("sleep 0.2 # {}", "z".repeat(round));
        session.reply(Reply::call("bash", json!({"command": command})))?;
    }
    bail!("no error was reported; run .ci/setup to install the servers")
}
