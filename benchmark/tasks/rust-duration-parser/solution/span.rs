const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Milliseconds as, say, `1h 30m`.
pub fn format(mut millis: u64) -> String {
    let mut parts = Vec::new();
    for (name, size) in UNITS {
        if millis >= size {
            parts.push(format!("{}{name}", millis / size));
            millis %= size;
        }
    }
    if parts.is_empty() { "0s".into() } else { parts.join(" ") }
}

#[derive(Debug, PartialEq)]
pub enum ParseError {
    Empty,
    ExpectedNumber(usize),
    UnknownUnit(usize),
    OutOfOrder(usize),
    Overflow,
}

pub fn parse(text: &str) -> Result<u64, ParseError> {
    let skip = |from: usize, fits: fn(char) -> bool| text.len() - text[from..].trim_start_matches(fits).len();
    let (mut at, mut total, mut previous) = (skip(0, |c| c == ' '), 0u64, u64::MAX);
    if at == text.len() {
        return Err(ParseError::Empty);
    }
    while at < text.len() {
        let unit = skip(at, |c| c.is_ascii_digit());
        if unit == at {
            return Err(ParseError::ExpectedNumber(at));
        }
        let count: u64 = text[at..unit].parse().map_err(|_| ParseError::Overflow)?;
        let end = skip(unit, char::is_alphabetic);
        let &(_, size) = UNITS.iter().find(|(name, _)| *name == &text[unit..end]).ok_or(ParseError::UnknownUnit(unit))?;
        if size >= previous {
            return Err(ParseError::OutOfOrder(unit));
        }
        total = count.checked_mul(size).and_then(|part| total.checked_add(part)).ok_or(ParseError::Overflow)?;
        (at, previous) = (skip(end, |c| c == ' '), size);
    }
    Ok(total)
}
