//! Variables, and the builtins that change the shell itself or can be made to run code.

use std::path::{Component, PathBuf};

use tree_sitter::Node;

use super::program::{prints_environment, runs};
use super::word::{Word, is_integer, name_length};
use super::{Shell, is_blank, node_text};
use crate::permissions::effect::{Effect, Step};
use crate::permissions::rule::wildcard;
use crate::protocol::text;
use crate::workspace::secrets::inherits_secret;

/// These only change how output looks.
const HARMLESS: &str = "LC_* LANG LANGUAGE TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR* GREP_COLOR* CI \
                        GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS";
/// These choose which code runs, or change how bash reads what follows.
const STEERING: &str = "PATH IFS HOME PWD OLDPWD CDPATH ENV _ SHELL* BASH* LD_* DYLD_* GIT_* XDG_* PS4 PROMPT_COMMAND \
                        GLOB* EXECIGNORE POSIXLY_CORRECT *PAGER EDITOR VISUAL LESS* *_OPTIONS *_WRAPPER *_RUNNER *_COMMAND \
                        *_CONFIG_PATH NPM_CONFIG_* npm_config_* *_PROXY *_proxy GCONV_PATH *RANDOM SECONDS OPTIND HISTCMD \
                        LINENO MAILCHECK REPLY UID EUID PPID GROUPS FUNCNAME DIRSTACK PIPESTATUS EPOCH*";
const SECRET: &str = "*KEY* *TOKEN* *SECRET* *PASSWORD* *PASSWD* *CREDENTIAL*";
const NUMERIC_TESTS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

fn is_among(name: &str, patterns: &str) -> bool {
    patterns.split(' ').any(|pattern| wildcard(pattern, name))
}

/// The environment does not change what these do.
pub fn is_builtin(name: &str) -> bool {
    is_among(name, "cd echo printf pwd true false : set test read exit env timeout")
}

impl Shell<'_> {
    pub(super) fn variable(&mut self, name: &str) -> Word {
        let path = |path: &PathBuf| path.to_str().map_or(Word::One, |it| Word::Known(it.into()));
        match (self.state.get(name), name, &self.state.folders[..]) {
            (Some(value), ..) => value.clone(),
            (_, "HOME", _) => path(&self.rules.places.home),
            (_, "PWD", [folder]) => path(folder),
            (_, "?" | "$" | "#" | "RANDOM", _) => Word::number(),
            _ => {
                self.names_secret |= may_hold_secret(name);
                Word::One
            }
        }
    }

    pub(super) fn assignment(&mut self, source: &str, node: Node, exported: bool) {
        let written = node_text(source, node);
        let (name, rest) = written.split_at(name_length(written));
        if name.starts_with(|c: char| c.is_ascii_digit()) {
            self.unreadable();
        }
        let value = if rest.starts_with('=') && !rest.starts_with("=(") {
            self.value(source, node, node.start_byte() + name.len() + 1)
        } else {
            self.note(Effect::Runs(text!(
                "uses an array or appends to a variable",
                "使用数组或向变量追加内容"
            )));
            self.substitutions_in(source, node);
            Word::Many
        };
        self.assign(name, value, exported);
    }

    pub(super) fn assign(&mut self, name: &str, value: Word, exported: bool) {
        let is_no_pager = matches!(name, "PAGER" | "GIT_PAGER") && matches!(value.known(), Some("cat" | ""));
        if !is_no_pager && !is_among(name, HARMLESS) {
            if name_length(name) < name.len() || is_among(name, STEERING) {
                self.note(Effect::Runs(text!(
                    "sets {name}, which can change what runs",
                    "设置 {name}，可能改变实际运行的内容"
                )));
            } else if exported {
                self.state.exported = Some(name.to_owned());
            }
        }
        self.state.set(name, value);
    }

    /// `export` and its kin.
    pub(super) fn declare(&mut self, source: &str, pieces: &[Node]) -> Word {
        let keyword = pieces[0].kind();
        if pieces.len() == 1 {
            self.note(Effect::Runs(prints_environment()));
        }
        for group in super::word::joined(source, &pieces[1..]) {
            match group {
                [piece] if piece.kind() == "variable_assignment" => self.assignment(source, *piece, true),
                [piece] if piece.kind() == "variable_name" => {
                    self.assign(node_text(source, *piece), Word::Many, true)
                }
                _ => {
                    self.words(source, group);
                    self.note(runs(keyword));
                    self.state.forget_variables();
                }
            }
        }
        // The others can make later assignments fail, or mean something else.
        if keyword != "export" {
            self.note(runs(keyword));
        }
        Word::Many
    }

    pub(super) fn builtin(&mut self, name: &str, words: &[Word], step: &mut Step) -> Word {
        let known: Option<Vec<_>> = words.iter().map(Word::known).collect();
        let is_harmless = match (name, known.as_deref()) {
            ("cd" | "pushd", _) => {
                match words {
                    [] if name == "cd" => {
                        let home = self.variable("HOME");
                        self.enter(&home, false);
                    }
                    [folder] if !folder.known().is_some_and(|it| it.starts_with(['-', '+'])) => {
                        self.enter(folder, false)
                    }
                    _ => self.state.folders.clear(),
                }
                true
            }
            ("popd", _) => {
                self.state.folders.clear();
                true
            }
            ("pwd", _) if words.is_empty() => return self.variable("PWD"),
            ("pwd", _) => true,
            ("set", Some(flags @ [_, ..])) => flags.iter().all(|flag| {
                matches!(*flag, "pipefail" | "errexit" | "nounset")
                    || (flag.len() > 1
                        && flag.starts_with(['-', '+'])
                        && flag[1..].chars().all(|c| "euxo".contains(c)))
            }),
            // `-v` and `%n` assign to a variable.
            ("printf", _) => words.first().and_then(Word::known).is_some_and(|format| {
                let assigns = |it: &str| {
                    it.trim_start_matches(|c: char| !c.is_alphabetic() || "hlLjzt".contains(c))
                        .starts_with('n')
                };
                let mut conversions = format.split("%%").flat_map(|it| it.split('%').skip(1));
                !format.starts_with("-v") && format != "--" && !conversions.any(assigns)
            }),
            ("printenv", Some(names @ [_, ..])) => {
                names.iter().all(|it| !it.starts_with('-') && !may_hold_secret(it))
            }
            ("read", Some(arguments)) => {
                let value = if self.stdin == Word::Listed { Word::Listed } else { Word::One };
                let mut names = arguments.iter().filter(|it| !matches!(**it, "-r" | "-d" | ""));
                names.all(|name| {
                    self.assign(name, value.clone(), false);
                    !name.starts_with('-')
                }) && arguments.windows(2).all(|pair| pair[0] != "-d" || pair[1].is_empty())
            }
            ("test" | "[", _) => is_plain_test(words),
            _ => false,
        };
        if !is_harmless {
            step.effects.push(runs(name));
            self.state.forget_variables();
        }
        Word::Many
    }

    /// `cd`, which may fail and leave the shell where it was, or a program's `-C`, after which it would stop.
    pub(super) fn enter(&mut self, folder: &Word, or_stop: bool) {
        let targets: Option<Vec<_>> =
            folder.known().and_then(|it| self.state.paths(it).into_iter().collect());
        let Some(mut targets) = targets else { return self.state.folders.clear() };
        // `cd` takes `..` off the path as it is written, and only failing that follows links first.
        for at in 0..targets.len() {
            let mut written = PathBuf::new();
            for part in targets[at].components() {
                if part == Component::ParentDir { _ = written.pop() } else { written.push(part) }
            }
            if written == targets[at]
                || self.rules.disk().resolve(&written) == self.rules.disk().resolve(&targets[at])
            {
                targets[at] = written;
            } else {
                targets.push(written);
            }
        }
        let deleted = || {
            self.steps
                .iter()
                .rev()
                .take(64)
                .flat_map(|it| &it.effects)
                .any(|it| matches!(it, Effect::Delete(_)))
        };
        if or_stop || (targets.iter().all(|target| self.rules.disk().is_dir(target)) && !deleted()) {
            self.state.folders.clear();
        } else if self.state.folders.is_empty() {
            return;
        }
        self.state.add_folders(targets.into_iter());
    }

    /// `[ … ]` and `[[ … ]]`.
    pub(super) fn test(&mut self, source: &str, node: Node) -> Word {
        let (mut leaves, mut pending) = (Vec::new(), vec![node]);
        while let Some(node) = pending.pop() {
            if node.kind() == "test_command"
                || node.kind().ends_with("ary_expression")
                || node.kind() == "parenthesized_expression"
            {
                pending.extend(self.children(source, node).into_iter().rev());
            } else {
                leaves.push(node);
            }
        }
        if leaves.first().is_some_and(|first| first.kind() == "[") {
            // An ordinary command, whatever tree-sitter makes of `>` or `||` in it.
            let leaves = self.redirected(source, leaves);
            let words = self.words(source, &leaves);
            return self.run(&words);
        }
        let mut words = Vec::new();
        for (at, leaf) in leaves.iter().enumerate() {
            let written = node_text(source, *leaf);
            let is_pattern = matches!(leaf.kind(), "regex" | "extglob_pattern");
            if !leaf.is_named() {
                words.push(Word::Known(written.into()));
            } else if is_pattern {
                let unquoted = written.trim_end_matches('$');
                if unquoted.contains(['$', '`', '<', '>', ';', '&', '\n', '\'', '"'])
                    || written.contains(" ]]")
                {
                    self.unreadable();
                }
                words.push(Word::One);
            } else {
                words.push(self.value(source, *leaf, leaf.start_byte()));
            }
            let gap = leaves.get(at + 1).and_then(|next| source.get(leaf.end_byte()..next.start_byte()));
            if !gap.is_none_or(is_blank) || (written == "]]" && at + 1 < leaves.len()) {
                self.unreadable();
            }
        }
        let is_number = |word: &Word| word.known().is_some_and(is_integer);
        let evaluates = words.windows(3).any(|three| match three[1].known() {
            Some("-v" | "-R") => true,
            Some(operator) if NUMERIC_TESTS.contains(&operator) => {
                !is_number(&three[0]) || !is_number(&three[2])
            }
            _ => false,
        });
        if evaluates {
            self.note(Effect::Runs(text!(
                "uses arithmetic, which can run commands",
                "使用了可执行命令的算术展开"
            )));
        }
        Word::Many
    }
}

/// `test -v 'a[$(…)]'` runs the substitution, so no word may be, or turn into, that pair.
fn is_plain_test(words: &[Word]) -> bool {
    let may_be_flag = |word: &Word| word.known().is_none_or(|it| it == "-v");
    let may_index = |word: &Word| word.known().is_none_or(|it| it.contains('['));
    !words.contains(&Word::Many) && !words.windows(2).any(|pair| may_be_flag(&pair[0]) && may_index(&pair[1]))
}

fn may_hold_secret(variable: &str) -> bool {
    is_among(variable, SECRET) || inherits_secret(variable)
}
