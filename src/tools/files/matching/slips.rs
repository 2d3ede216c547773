//! Other ways to read an `old_string` that is not in the file. What is undone in it is undone in
//! `new_string` too.

#[derive(Clone)]
pub struct Reading {
    pub old: String,
    pub new: String,
    pub slips: Vec<&'static str>,
    /// What was taken off shows that it can only match where a line starts, or ends.
    pub starts_line: bool,
    pub ends_line: bool,
}

type Undo = fn(&Reading) -> Option<Reading>;

/// The least altered come first.
pub fn readings(old: &str, new: &str) -> Vec<Reading> {
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    let mut readings = vec![Reading { old, new, slips: Vec::new(), starts_line: false, ends_line: false }];
    let steps: [&[Undo]; 3] = [
        &[|reading| unescaped(reading, "\"'`"), |reading| unescaped(reading, "\"'`\\/ntru")],
        &[unnumbered],
        &[unpadded],
    ];
    for step in steps {
        let more: Vec<_> =
            readings.iter().flat_map(|reading| step.iter().filter_map(|undo| undo(reading))).collect();
        readings.extend(more);
    }
    readings
}

impl Reading {
    fn without(&self, slip: &'static str, old: String, new: String) -> Option<Self> {
        let slips = [&self.slips[..], &[slip]].concat();
        (old != self.old).then_some(Self { old, new, slips, ..*self })
    }
}

fn unescaped(reading: &Reading, escapes: &str) -> Option<Reading> {
    let unescape = |mut text: &str| {
        let mut plain = String::new();
        while let Some((before, after)) = text.split_once('\\') {
            let (character, length) = match after.chars().next().filter(|&c| escapes.contains(c)) {
                Some('n') => ('\n', 1),
                Some('t') => ('\t', 1),
                Some('r') => ('\r', 1),
                Some('u') => {
                    let code = after.get(1..5).and_then(|hex| u32::from_str_radix(hex, 16).ok());
                    code.and_then(char::from_u32).map_or(('\\', 0), |character| (character, 5))
                }
                Some(character) => (character, 1),
                None => ('\\', 0),
            };
            plain.push_str(before);
            plain.push(character);
            text = &after[length..];
        }
        (plain + text).replace("\r\n", "\n")
    };
    // Real line breaks show that `new` was not escaped whole, so its `\n` is code.
    let is_literal = escapes.contains('n') && reading.old.contains("\\n") && reading.new.contains('\n');
    let new =
        if is_literal && !reading.old.contains('\n') { reading.new.clone() } else { unescape(&reading.new) };
    reading.without("extra backslashes", unescape(&reading.old), new)
}

fn unnumbered(reading: &Reading) -> Option<Reading> {
    // The first line's number is often left out.
    let mut lines = reading.old.lines().peekable();
    let skipped = lines.next_if(|line| split_number(line).is_none());
    let numbers: Vec<_> = lines.map(|line| Some(split_number(line)?.0)).collect::<Option<_>>()?;
    let first = *numbers.first()?;
    if !numbers.iter().copied().eq(first..first + numbers.len()) {
        return None;
    }
    // A number far from these is content, such as the key in `404: "gone"`.
    let near = first.saturating_sub(1)..=first + numbers.len().max(reading.new.lines().count());
    let strip = |text: &str| {
        let line =
            |line| split_number(line).filter(|(number, _)| near.contains(number)).map_or(line, |it| it.1);
        text.split('\n').map(line).collect::<Vec<_>>().join("\n")
    };
    let reading = reading.without("its line numbers", strip(&reading.old), strip(&reading.new))?;
    Some(Reading { starts_line: skipped.is_none(), ..reading })
}

/// As our tools, `cat -n`, `grep -n` and other agents print them.
fn split_number(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(' ');
    let line = line.strip_prefix("Line ").unwrap_or(line);
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u32 = line[..line.len() - rest.len()].parse().ok()?;
    let marks = [": ", ":", "：", "\t", "→", " | ", "| ", "|"];
    Some((number as usize, marks.iter().find_map(|mark| rest.strip_prefix(mark))?))
}

/// Blank lines around the text, as when the file has no final line end.
fn unpadded(reading: &Reading) -> Option<Reading> {
    let (mut old, mut new) = (&*reading.old, &*reading.new);
    while let Some(rest) = old.strip_prefix('\n') {
        (old, new) = (rest, new.strip_prefix('\n').unwrap_or(new));
    }
    while let Some(rest) = old.strip_suffix('\n') {
        (old, new) = (rest, new.strip_suffix('\n').unwrap_or(new));
    }
    let starts_line = reading.starts_line || reading.old.starts_with('\n');
    let ends_line = reading.old.ends_with('\n');
    let reading = reading.without("blank lines around it", old.to_owned(), new.to_owned())?;
    Some(Reading { starts_line, ends_line, ..reading })
}
