//! Chooses among attempts that have finished: by a model's comparison, or by the user's.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::changed_tests;
use super::criteria::Checker;
use super::finalists::Finalist;
use super::state::Agent;
use crate::conversation::excerpt::{as_text, ends};
use crate::protocol::error::{Context, Result};
use crate::protocol::{AttemptState, Choice, Event, Kind, Question, Text, text};
use crate::settings::prompt;
use crate::undo::Work;
use crate::workspace::strings::fenced;

/// Of each attempt's patch, for the judge and for the user.
const JUDGED_BYTES: usize = 60_000;
const SHOWN_BYTES: usize = 8_000;
const RECENT_MESSAGES: usize = 12;
const LAST_COMMANDS: usize = 4;
const TABLE_FILES: usize = 30;

/// Why this work does not win by being first.
pub fn suspicion(agent: &Agent, work: &Work) -> Option<Text> {
    if work.is_empty() {
        return Some(text!("it changed nothing", "没有任何改动"));
    }
    let command =
        agent.checker.as_ref().filter(|checker| checker.has_any())?.in_force().verify.unwrap_or_default();
    let test =
        changed_tests::first(&agent.place, &command, &work.diffs, |diff| work.created.contains(&diff.path))?;
    Some(text!("it changed {test}, which is part of the check", "改动了检查所用的 {test}"))
}

#[derive(Deserialize)]
pub struct Verdict {
    /// An attempt's number, or 0 if none will do.
    pub winner: usize,
    #[serde(default)]
    pub reason: String,
}

pub async fn by_model(agent: &Agent, finalists: &[&Finalist]) -> Result<Verdict> {
    let describe = |finalist: &&Finalist| {
        json!({
            "number": finalist.shown.number,
            "warning": finalist.suspicion.as_deref(),
            "diff": ends(&finalist.work.patch, JUDGED_BYTES),
            "other_changed_files": Vec::from_iter(finalist.work.unpatched.iter().map(|it| agent.place.show(it))),
            "last_commands": last_commands(&finalist.events),
            "answer": ends(&finalist.answer, 4_000),
        })
    };
    let (history, effort) = {
        let conversation = &agent.log.lock().conversation;
        (conversation.transcript.history.clone(), conversation.setup.effort)
    };
    let recent = history.messages().iter().rev().take(RECENT_MESSAGES).rev();
    let question = json!({
        "conversation": Vec::from_iter(recent.map(|message| ends(&as_text(message), 12_000))),
        "criteria": agent.checker.as_ref().and_then(Checker::note).map(|note| note.text),
        "attempts": Vec::from_iter(finalists.iter().map(describe)),
    });
    let (system, model) = (prompt!(agent.settings.dirs, "judge-attempts.md")?, agent.model());
    let question = agent.services.secrets.clean(format!("{question:#}"));
    let reply = agent.client.consult("judge", &model, effort, &system, question).await?.text;
    let read = |(at, _)| Verdict::deserialize(&mut serde_json::Deserializer::from_str(&reply[at..])).ok();
    let is_known = |verdict: &Verdict| {
        verdict.winner == 0 || finalists.iter().any(|it| it.shown.number == verdict.winner)
    };
    let verdict = reply.rmatch_indices('{').take(100).find_map(read).filter(is_known);
    verdict.with_context(|| text!("the judge said: {}", "评判模型说：{}", ends(&reply, 200)))
}

fn last_commands(events: &[Event]) -> Vec<serde_json::Value> {
    let result = |wanted: &str| {
        events.iter().rev().find_map(|event| match event {
            Event::ToolFinished { id, text, .. } if id == wanted => Some(ends(text, 3_000)),
            _ => None,
        })
    };
    let command = |event: &Event| match event {
        Event::ToolStarted(call) if call.kind == Kind::Run => {
            Some(json!({ "command": ends(&call.subject, 1_000), "output": result(&call.id) }))
        }
        _ => None,
    };
    let mut commands: Vec<_> = events.iter().rev().filter_map(command).take(LAST_COMMANDS).collect();
    commands.reverse();
    commands
}

/// The number of the attempt that the user chose, if they chose one.
pub async fn by_user(agent: &Agent, finalists: &[&Finalist], cancel: &CancellationToken) -> Option<usize> {
    let name = |it: &Finalist| text!("Attempt {}", "尝试 {}", it.shown.number);
    let row = |title: Text, cell: &dyn Fn(&Finalist) -> Text| {
        let cells = Vec::from_iter([title].into_iter().chain(finalists.iter().map(|it| cell(it))));
        Text::join(&cells, " | ").map(|row| format!("| {row} |"))
    };
    let mut lines = vec![
        row(Text::default(), &name),
        row(Text::verbatim("---"), &|_| Text::verbatim("---")),
        row(text!("Steps", "步数"), &|it| Text::of(it.shown.steps)),
        row(text!("Cost", "费用"), &|it| Text::of(&it.shown.spend)),
    ];
    let paths: BTreeSet<_> = finalists.iter().flat_map(|it| &it.shown.files).map(|file| &file.path).collect();
    for path in paths.into_iter().take(TABLE_FILES) {
        let escape =
            |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.escape_debug().to_string() };
        lines.push(row(
            Text::verbatim(agent.place.show(path).chars().map(escape).collect::<String>()),
            &|it| {
                let file = it.shown.files.iter().find(|file| file.path == *path);
                Text::verbatim(
                    file.map(|file| format!("+{} -{}", file.added, file.removed)).unwrap_or_default(),
                )
            },
        ));
    }
    for finalist in finalists {
        let patch = agent.services.secrets.mask(ends(&finalist.work.patch, SHOWN_BYTES));
        let answer =
            String::from_iter(ends(finalist.answer.trim(), 1_000).lines().map(|line| format!("> {line}\n")));
        let diff = if patch.is_empty() { patch } else { format!("\n{}", fenced("diff", &patch)) };
        lines.push(name(finalist).map(|name| format!("\n## {name}\n\n{answer}{diff}")));
    }
    let choice = |it: &&Finalist| Choice { description: it.shown.summary(), ..name(it).into() };
    let none = match finalists.iter().find(|it| it.shown.state == AttemptState::Won) {
        Some(won) => text!("Stay with attempt {}", "继续使用尝试 {}", won.shown.number),
        None => text!("None of them", "都不采用"),
    };
    let options = finalists.iter().map(choice).chain([none.into()]);
    let title = text!("Which attempt do you want?", "采用哪个尝试？");
    let answer =
        agent.gate.hooks.ask(Question::choice(title, Text::join(&lines, "\n"), options), cancel).await?;
    Some(finalists.get(answer.index()?)?.shown.number)
}
