//! Tells commands that show content, whose output must stay exact, from those that report on work.
//!
//! This decides only how output is shaped, never what may run, so it errs towards "read".

const READERS: [&str; 28] = [
    "ag", "awk", "base64", "bat", "cat", "comm", "cut", "diff", "egrep", "fgrep", "grep", "gzcat", "head",
    "hexdump", "jq", "less", "more", "nl", "od", "paste", "rg", "sed", "sort", "tac", "tail", "xxd", "yq",
    "zcat",
];
const GIT_READERS: [&str; 7] = ["blame", "cat-file", "diff", "format-patch", "grep", "log", "show"];
/// Words that come before the program.
const LEADERS: [&str; 11] = ["!", "{", "command", "do", "else", "env", "if", "nice", "sudo", "then", "time"];

/// Whether any part of the command prints a file. A reader at the end of a pipe only filters.
pub fn is_read(command: &str) -> bool {
    let mut heredoc_end = None;
    let mut lines = command.lines().filter(|line| {
        if let Some(end) = heredoc_end {
            heredoc_end = Some(end).filter(|end| line.trim() != *end);
            return false;
        }
        heredoc_end = delimiter(line);
        true
    });
    lines.any(|line| line.replace("||", ";").split([';', '&', '(', ')']).any(pipeline_reads))
}

fn delimiter(line: &str) -> Option<&str> {
    let rest = line.split_once("<<")?.1.trim_start_matches(['-', ' ', '\'', '"', '\\']);
    rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|word| !word.is_empty())
}

fn pipeline_reads(pipeline: &str) -> bool {
    let words: Vec<&str> = pipeline.split_whitespace().collect();
    let start = words.iter().position(|word| !LEADERS.contains(word) && !word.contains('='));
    let Some((program, arguments)) = start.and_then(|start| words[start..].split_first()) else {
        return false;
    };
    let is_reader = |word: &str| word.rsplit('/').next().is_some_and(|name| READERS.contains(&name));
    let mut handed_on = words.iter().skip_while(|word| !["xargs", "-exec"].contains(word));
    match *program {
        "git" if arguments.iter().take(4).any(|word| GIT_READERS.contains(word)) => true,
        "cat" => !arguments.iter().any(|word| word.starts_with('>')),
        "sed" => !arguments.iter().any(|word| word.starts_with("-i")),
        _ => is_reader(program) || handed_on.any(|word| is_reader(word)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn showing_a_file_is_a_read() {
        for command in [
            "cat a.txt",
            "cat a.txt 2>/dev/null",
            "cd src && sed -n '1,80p' a.rs",
            "LC_ALL=C /usr/bin/head -5 a",
            "git --no-pager -C x diff HEAD~1",
            "git show HEAD:a.rs | head",
            "for f in *.rs; do nl -ba $f; done",
            "find . -name '*.md' | xargs cat",
            "cat > a <<'E'\nx\nE\ntail a",
            "make || cat config.log",
        ] {
            assert!(is_read(command), "{command}");
        }
    }

    #[test]
    fn doing_work_is_not() {
        for command in [
            "cargo test",
            "pytest 2>&1 | tail -20",
            "git status",
            "sed -i s/a/b/ x && make",
            "cat > a.sh <<'EOF'\ncat x\nEOF\nsh a.sh",
            "",
        ] {
            assert!(!is_read(command), "{command}");
        }
    }
}
