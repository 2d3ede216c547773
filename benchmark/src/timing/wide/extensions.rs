//! Many skills, hooks, MCP tools, subagents and scripted calls.

use std::time::Duration;

use anyhow::{Result, ensure};
use deepcode_benchmark::{Reply, Stage};
use serde_json::{Map, Value, json};

use super::case::{CONVERSING, Case, HEADLESS, Input, SUBCOMMAND, Trial, case, nothing};
use crate::table::median;
use crate::timing::usage::{Sample, subcommand};
use crate::timing::{inputs, mcp, millis};

static SKILLS: Input = Input { unit: "skills", sizes: &[20, 200], prepare: write_skills };
static EQUIPPED: Input = Input { unit: "skills and 5 servers", sizes: &[200], prepare: equip };
static PLUGINS: Input = Input { unit: "plugins", sizes: &[5, 50], prepare: add_plugins };
static HOOKS: Input = Input { unit: "hooks", sizes: &[3, 30], prepare: write_hooks };
static TOOLS: Input =
    Input { unit: "tools", sizes: &[100, 1000], prepare: |stage, tools| add_servers(stage, 1, tools) };
static EIGHT: Input = Input { unit: "that each wait 2 s", sizes: &[8], prepare: nothing };
static SUBAGENTS: Input = Input { unit: "subagents", sizes: &[5, 50], prepare: nothing };
static CALLS: Input = Input { unit: "calls", sizes: &[20, 200], prepare: nothing };

pub static CASES: &[Case] = &[
    case("skills-launch", CONVERSING, &SKILLS, |trial| trial.launch(&[])),
    case("skills-load", HEADLESS, &SKILLS, |trial| {
        trial.call("skill", json!({"name": "chore-0"}), "## Step 0")
    }),
    case("skills-list", SUBCOMMAND, &SKILLS, |trial| subcommand(trial.stage, &["skills", "list"], "chore-0")),
    case("extensions-add-to-launch", HEADLESS, &EQUIPPED, added_to_launch).within(200, Some(10.0), None),
    case("plugins-launch", CONVERSING, &PLUGINS, |trial| trial.launch(&[])),
    case("plugins-list", SUBCOMMAND, &PLUGINS, |trial| subcommand(trial.stage, &["plugin", "list"], "kit-0")),
    case("hooks-call", CONVERSING, &HOOKS, |trial| {
        trial.call("glob", json!({"pattern": "*.none"}), "checked 0")
    }),
    case("mcp-first-call", CONVERSING, &TOOLS, |trial| {
        trial.start(&["-y"])?.last_step(find_record(0), "record found")
    }),
    case("mcp-call", HEADLESS, &TOOLS, |trial| {
        let mut session = trial.start(&["-y"])?;
        let times =
            (0..8).map(|key| session.step(find_record(key), "record found")).collect::<Result<Vec<_>>>()?;
        session.conclude(median(times.into_iter().skip(1)))
    }),
    case("mcp-list", SUBCOMMAND, &TOOLS, |trial| subcommand(trial.stage, &["mcp", "list"], "records0")),
    case("subagents-waiting", HEADLESS, &EIGHT, |trial| delegate(trial, Duration::from_secs(2))).within(
        8,
        Some(2200.0),
        None,
    ),
    case("subagents-many", CONVERSING, &SUBAGENTS, |trial| delegate(trial, Duration::ZERO)).within(
        50,
        None,
        Some(100.0),
    ),
    case("script-calls", HEADLESS, &CALLS, |trial| {
        trial.stage.put("a.py", inputs::source(1, 20_000));
        let code = format!(
            "for (let offset = 1; offset <= {}; offset++) await tools.read({{file_path: 'a.py', offset, limit: 20}});\n6 * 700",
            trial.size
        );
        trial.call("js_eval", json!({"code": code}), "4200")
    }),
];

fn write_skills(stage: &Stage, count: usize) -> Result<()> {
    for number in 0..count {
        let skill = format!(
            "---\nname: chore-{number}\ndescription: {}\n---\n{}",
            inputs::prose(number, 150),
            inputs::markdown(100)
        );
        stage.put_home(format!(".deepcode/skills/chore-{number}/SKILL.md"), skill);
    }
    Ok(())
}

/// Each has three skills, three commands and three subagents.
fn add_plugins(stage: &Stage, count: usize) -> Result<()> {
    for number in 0..count {
        let folder = stage.home().join(format!("kit-{number}"));
        for part in 0..3 {
            let (about, body) = (inputs::prose(number + part, 150), inputs::markdown(100));
            for file in [
                format!("skills/s{part}/SKILL.md"),
                format!("commands/c{part}.md"),
                format!("agents/a{part}.md"),
            ] {
                stage.put(folder.join(file), format!("---\ndescription: {about}\n---\n{body}"));
            }
        }
        let added = stage.run(["plugin", "add", "--yes", &folder.to_string_lossy()]);
        ensure!(added.code == 0, "{}", added.err);
    }
    Ok(())
}

fn add_servers(stage: &Stage, servers: usize, tools: usize) -> Result<()> {
    let server = |number| Ok((format!("records{number}"), mcp::definition(tools)?));
    stage.settings(json!({"mcpServers": (0..servers).map(server).collect::<Result<Map<_, _>>>()?}));
    Ok(())
}

fn equip(stage: &Stage, skills: usize) -> Result<()> {
    write_skills(stage, skills)?;
    add_servers(stage, 5, 20)
}

fn write_hooks(stage: &Stage, count: usize) -> Result<()> {
    let hook = |number| {
        let reply = json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": format!("checked {number}")}});
        json!({"matcher": "Glob|Read", "hooks": [{"type": "command", "command": format!("echo '{reply}'")}]})
    };
    stage.settings(json!({"hooks": {"PostToolUse": (0..count).map(hook).collect::<Value>()}}));
    Ok(())
}

fn find_record(key: usize) -> Reply {
    Reply::call("mcp__records0__find_0", json!({"key": key.to_string()}))
}

/// Against a bare home folder, turn about.
fn added_to_launch(trial: &Trial) -> Result<Sample> {
    let bare = Stage::new(trial.stage.binary());
    trial.start(&["-y"])?.last_step(find_record(0), "record found")?;
    let pair = |_| Ok((trial.launch(&[])?, Trial { stage: &bare, ..*trial }.launch(&[])?));
    let pairs = (0..5).map(pair).collect::<Result<Vec<_>>>()?;
    Ok(Sample {
        ms: median(pairs.iter().map(|(with, without)| with.ms - without.ms)),
        mb: median(pairs.iter().map(|(with, _)| with.mb)),
    })
}

/// From the reply that starts them all until the parent has every report. All are in flight at once.
fn delegate(trial: &Trial, wait: Duration) -> Result<Sample> {
    trial.stage.settings(json!({"subagents": {"maxParallel": trial.size}}));
    let task = |number| {
        (
            "subagent",
            json!({"description": format!("Check part {number}"), "prompt": format!("Look over part {number}.")}),
        )
    };
    let mut session = trial.start(&["-y"])?;
    let index = session.reply(Reply::calls((0..trial.size).map(task)))?;
    for turn in (0..trial.size).map(|_| session.take_turn()).collect::<Result<Vec<_>>>()? {
        turn.answer(Reply::text("Nothing is amiss.").delay(wait));
    }
    let request = session.request()?;
    ensure!(request.news().matches("Nothing is amiss.").count() == trial.size, "a report is missing");
    let arrived = request.arrived;
    let ms = millis(arrived - session.answered(index)?);
    session.conclude(ms)
}
