//! Finds a change to the tests that judge the work, as far as names tell.

use std::sync::LazyLock;

use regex::Regex;

use super::state::Agent;
use crate::protocol::{FileDiff, Sign, text};
use crate::workspace::Place;
use crate::workspace::tasks::blocking;

static TEST: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let folders = r"(^|/)(tests?|__tests__|specs?|testdata|__snapshots__|e2e)/";
    let names = r"(^|/)(test_[^/]*|tests?\.\w+)$|[._-](test|spec)s?\.\w+$|[a-z0-9]Tests?\.\w+$";
    Regex::new(&format!("{folders}|{names}")).ok()
});
/// Even a new one of these changes how the tests that are there run.
static RUNNER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(^|/)(conftest\.py|pytest\.ini|tox\.ini|noxfile\.py|\.mocharc\.\w+|(jest|vitest|playwright)\.(config|setup)\.\w+)$").ok()
});
/// A changed line that says how tests run, in a file that says much else.
static SETS_TESTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"^\s*("(pre)?test[^"]*"\s*:|addopts|testpaths|(test|check)\s*:|#\[ignore)"#).ok()
});

static SCRIPT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r#"(^|[;&|(])\s*(\S*(sh|python[\d.]*|node|ruby|perl|php)\s+(-\S+\s+)*)?["']?(?<path>[^\s;&|"']+)"#,
    )
    .ok()
});

/// The first such file, as it is shown. `command` is the check.
pub fn first(
    place: &Place,
    command: &str,
    diffs: &[FileDiff],
    is_new: impl Fn(&FileDiff) -> bool,
) -> Option<String> {
    let matches = |pattern: &Option<Regex>, text: &str| pattern.as_ref().is_some_and(|it| it.is_match(text));
    // The scripts that the check runs, and not the files that it looks at.
    let scripts = SCRIPT.iter().flat_map(|it| it.captures_iter(command));
    let scripts: Vec<_> = scripts.filter_map(|it| Some(place.resolve(it.name("path")?.as_str()))).collect();
    let judges = |diff: &&FileDiff| {
        let name =
            diff.path.strip_prefix(&place.root).unwrap_or(&diff.path).to_string_lossy().replace('\\', "/");
        let mut changed =
            diff.hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.sign != Sign::Same);
        matches(&RUNNER, &name)
            || scripts.contains(&diff.path)
            || !is_new(diff)
                && (matches(&TEST, &name) || changed.any(|line| matches(&SETS_TESTS, &line.text)))
    };
    Some(place.show(&diffs.iter().find(judges)?.path))
}

/// A pass means less if the turn changed the tests, so the user is told of that.
pub async fn announce_pass(agent: &Agent, command: &str) {
    let (undo, turn) = (agent.services.undo.clone(), agent.log.lock().conversation.last_turn);
    let diffs = blocking(move || undo.diffs(&[turn])).await.unwrap_or_default();
    let is_new =
        |diff: &FileDiff| diff.hunks.iter().flat_map(|it| &it.lines).all(|it| it.sign == Sign::Added);
    match first(&agent.place, command, &diffs, is_new) {
        Some(test) => agent.channel.warn(text!(
            "`{command}` passes, but this turn changed {test}, which is part of the check.",
            "`{command}` 已通过，但本轮改动了检查所用的 {test}。"
        )),
        None => agent.channel.info(text!("`{command}` passes.", "`{command}` 已通过。")),
    }
}
