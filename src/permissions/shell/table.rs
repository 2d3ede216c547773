//! Reads `programs.txt`, whose head explains its format.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

/// Each program's description. It is split into words only when the program is met.
static ENTRIES: LazyLock<HashMap<&str, (&str, OnceLock<Program>)>> = LazyLock::new(|| {
    let mut entries = HashMap::new();
    let mut rest = include_str!("programs.txt");
    while !rest.is_empty() {
        let end = rest.match_indices('\n').map(|(at, _)| at + 1).find(|&at| !rest[at..].starts_with(' '));
        let (entry, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        if let Some((names, description)) = entry.split_once(':').filter(|_| !entry.starts_with('#')) {
            entries.extend(names.split(',').map(|name| (name.trim(), (description, OnceLock::new()))));
        }
    }
    entries
});

#[derive(Default)]
pub struct Program {
    traits: Vec<&'static str>,
    pub flags: Vec<Flag>,
}

#[derive(Clone, Copy)]
pub struct Flag {
    pub name: &'static str,
    pub takes_value: bool,
    pub role: &'static str,
}

impl Flag {
    /// It makes the program do more than read.
    pub fn is_risky(&self) -> bool {
        matches!(self.role, "run" | "hides" | "write" | "grave" | "script" | "ignored")
    }
}

impl Program {
    pub fn find(name: &str) -> Option<&'static Self> {
        let (description, program) = ENTRIES.get(name)?;
        Some(program.get_or_init(|| {
            let mut program = Self::default();
            program.add(description);
            program
        }))
    }

    fn add(&mut self, description: &'static str) {
        for item in description.split_ascii_whitespace() {
            if let Some((shared, _)) = ENTRIES.get(item).filter(|_| item.starts_with('+')) {
                self.add(shared);
            } else if item.starts_with('-') {
                let (names, role) = item.split_once(['=', ':']).unwrap_or((item, ""));
                self.flags.extend(names.split(',').map(|name| Flag {
                    name,
                    takes_value: item.contains('='),
                    role,
                }));
            } else {
                self.traits.push(item);
            }
        }
    }

    pub fn is(&self, name: &str) -> bool {
        self.traits.contains(&name)
    }

    /// What follows `name=` in a trait.
    pub fn setting(&self, name: &str) -> Option<&'static str> {
        self.traits.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn flag(&self, name: &str) -> Option<Flag> {
        self.flags.iter().find(|flag| flag.name == name).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A misspelt word would silently drop a guard.
    #[test]
    fn the_table_uses_only_the_words_that_its_head_explains() {
        let head = include_str!("programs.txt").lines().filter_map(|line| line.strip_prefix("#   "));
        let explained: Vec<_> = head.filter_map(|line| line.split([' ', '=']).next()).collect();
        for name in ENTRIES.keys() {
            let program = Program::find(name).unwrap();
            let traits = program.traits.iter().filter_map(|it| it.split('=').next());
            for word in traits.chain(program.flags.iter().map(|flag| flag.role)).filter(|it| !it.is_empty()) {
                assert!(explained.contains(&word), "{name}: {word}");
            }
            assert!(program.flags.iter().all(|flag| flag.name.starts_with('-')), "{name}");
        }
    }
}
