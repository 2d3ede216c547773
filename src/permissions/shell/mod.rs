//! Works out the steps of a shell command.

use std::path::Path;

use super::Rules;
use super::effect::{Effect, Step};

pub fn analyse(command: &str, _workdir: &Path, _rules: &Rules) -> Vec<Step> {
    let plain = !command.contains(|c: char| ";&|<>$`()\n".contains(c));
    let words = shlex::split(command).filter(|_| plain).unwrap_or_default().into_iter().map(Some).collect();
    vec![Step { words, ..Step::new(command, vec![Effect::Runs("runs a program".into())]) }]
}
