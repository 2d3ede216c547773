//! How long ago something was, in words.

use jiff::Timestamp;

/// `just now`, `5m ago`, `3h ago`, `12d ago`.
pub fn age(then: Timestamp) -> String {
    let seconds = Timestamp::now().as_second() - then.as_second();
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(length, _)| seconds >= *length);
    unit.map_or("just now".into(), |(length, letter)| format!("{}{letter} ago", seconds / length))
}
