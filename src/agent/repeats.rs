//! Notices a model that goes round in circles: the same call, or the same few calls, again and again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde_json::Value;

const REMIND_AT: [usize; 3] = [3, 5, 8];
const STOP_AT: usize = 12;
/// A result that differs each time may be progress, or only a timing in the output.
const STOP_AT_WHATEVER_THE_RESULT: usize = 30;
const LONGEST_CYCLE: usize = 4;

#[derive(Default)]
pub struct Repeats {
    calls: Vec<u64>,
    results: Vec<u64>,
}

#[derive(Debug, PartialEq)]
pub enum Repeat {
    Remind(usize),
    Stop(usize),
}

impl Repeats {
    pub fn record(
        &mut self,
        name: &str,
        arguments: &Value,
        result: &str,
        elapsed: Duration,
    ) -> Option<Repeat> {
        let waited = matches!(name, "job_output" | "subagent_control") && elapsed > Duration::from_secs(1);
        if name == "todo_write" || waited {
            return None;
        }
        let mut arguments = arguments.clone();
        arguments.as_object_mut().map(|object| object.shift_remove("description"));
        arguments.sort_all_objects();
        let call = hash((name, arguments.to_string()));
        self.calls.push(call);
        self.results.push(hash((call, result)));
        let ((calls, _), (results, round_ended)) = (rounds(&self.calls), rounds(&self.results));
        if results >= STOP_AT || calls >= STOP_AT_WHATEVER_THE_RESULT {
            return Some(Repeat::Stop(calls));
        }
        let is_due = (round_ended && REMIND_AT.contains(&results)) || calls == STOP_AT;
        is_due.then_some(Repeat::Remind(calls))
    }
}

/// How often the cycle at the end has been gone through, and whether a round has just ended.
fn rounds(seen: &[u64]) -> (usize, bool) {
    let of_length = |length: usize| {
        let repeated =
            seen.iter().rev().zip(seen.iter().rev().skip(length)).take_while(|(a, b)| a == b).count();
        (1 + repeated / length, repeated % length == 0)
    };
    (1..=LONGEST_CYCLE).map(of_length).max().unwrap_or_default()
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(commands: impl Iterator<Item = String>) -> Vec<(usize, Repeat)> {
        let mut repeats = Repeats::default();
        let record = |(index, command)| {
            Some((index + 1, repeats.record("bash", &Value::String(command), "", Duration::ZERO)?))
        };
        commands.enumerate().filter_map(record).collect()
    }

    #[test]
    fn a_cycle_of_two_calls_counts_by_rounds() {
        let found = verdicts((0..24).map(|step| format!("ls {}", step % 2)));
        assert_eq!(
            found,
            [
                (6, Repeat::Remind(3)),
                (10, Repeat::Remind(5)),
                (16, Repeat::Remind(8)),
                (24, Repeat::Stop(12))
            ]
        );
    }

    #[test]
    fn testing_after_each_new_edit_is_no_cycle() {
        assert_eq!(
            verdicts((0..80).map(|step| if step % 2 == 0 { format!("edit {step}") } else { "test".into() })),
            []
        );
    }
}
