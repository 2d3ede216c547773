//! Tells the secrets in a `.env` file from its ordinary values.
//!
//! Values are taken as they are written, without expansion, because that is how a tool prints them.

/// Masking anything shorter would mangle ordinary text.
pub const SHORTEST: usize = 8;

const SECRET_NAMES: [&str; 9] =
    ["KEY", "SECRET", "TOKEN", "PASS", "PWD", "CREDENTIAL", "AUTH", "SALT", "PRIVATE"];
const PLACEHOLDERS: [&str; 8] =
    ["your", "example", "changeme", "change-me", "change_me", "xxxx", "placeholder", "${"];

/// Each secret with the name of its variable. Commented-out lines count: old keys are often still live.
pub fn secrets_in(content: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    let mut name = "SECRET";
    for line in content.lines() {
        let line = line.trim().trim_start_matches(['#', ' ']);
        let assignment = line.strip_prefix("export ").unwrap_or(line).split_once('=');
        let value = match assignment.map(|(name, value)| (name.trim(), unquoted(value.trim()))) {
            Some((variable, value))
                if is_variable(variable) && !value.trim_matches(['=', '"', '\'']).is_empty() =>
            {
                name = variable;
                secret_part(name, value)
            }
            // The body of a key that spans lines.
            _ => Some(line.trim_end_matches(['"', '\''])).filter(|line| is_base64(line)),
        };
        found.extend(value.map(|value| (name, value)));
    }
    found
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_base64(line: &str) -> bool {
    line.len() >= 20
        && line.contains(|c: char| c.is_ascii_alphabetic())
        && line.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
}

fn unquoted(value: &str) -> &str {
    let Some(quote) = value.chars().next().filter(|c| "\"'`".contains(*c)) else {
        return value.split(" #").next().unwrap_or(value).split("\t#").next().unwrap_or(value).trim_end();
    };
    let inside = &value[1..];
    let end = inside.match_indices(quote).find(|(at, _)| !inside[..*at].ends_with('\\'));
    end.map_or(inside, |(at, _)| &inside[..at])
}

fn secret_part<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    if let Some((_, address)) = value.split_once("://") {
        return match address.rsplit_once('@') {
            Some((user, _)) => {
                Some(user.split_once(':').map_or(user, |pair| pair.1)).filter(|it| is_real(it))
            }
            None => address.split(['/', '?', '&', '=']).skip(1).find(|part| is_random(part)),
        };
    }
    let name = name.to_ascii_uppercase();
    let named_secret = SECRET_NAMES.iter().any(|word| name.contains(word)) && !name.contains("AUTHOR_");
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || ["_FILE", "_PATH", "_DIR"].iter().any(|end| name.ends_with(end));
    (!is_path && ((named_secret && is_real(value)) || is_random(value))).then_some(value)
}

/// Long enough, and neither a placeholder, a number nor a plain word such as `postgres`.
fn is_real(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let plain = value.chars().all(|c| c.is_ascii_lowercase() || "_-.".contains(c))
        || value.chars().all(|c| c.is_ascii_digit());
    value.len() >= if plain { 20 } else { SHORTEST }
        && (!value.starts_with("-----BEGIN") || value.contains("\\n"))
        && !PLACEHOLDERS.iter().any(|word| lower.contains(word))
}

/// Has a long unbroken run that keeps switching between letters and digits, or between cases.
fn is_random(value: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let switches = |run: &str| run.as_bytes().windows(2).filter(|two| class(two[0]) != class(two[1])).count();
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/');
    !value.contains(' ')
        && runs.any(|run| {
            run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit()) && switches(run) * 3 >= run.len()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_looking_values_are_secrets() {
        for (line, secret) in [
            ("API_KEY=sk-abc123def456", Some("sk-abc123def456")),
            ("export db_password = \"p4ss #word!\" # live", Some("p4ss #word!")),
            ("TOKEN=abc123def456 # mine", Some("abc123def456")),
            ("# OLD_TOKEN='abc123def456'", Some("abc123def456")),
            ("DATABASE_URL=postgres://app:s3cr3tpw9@db/app", Some("s3cr3tpw9")),
            ("HOOK=https://chat.test/hooks/a8F3kL9qZ2xW7vB4nM6tY1", Some("a8F3kL9qZ2xW7vB4nM6tY1")),
            ("STRIPE=a8F3kL9qZ2xW7vB4nM6tY1", Some("a8F3kL9qZ2xW7vB4nM6tY1")),
            (
                "MIIEvQ1BADANBgkqhk1G9w0BAQEFAASCBKcwggSjAg==\"",
                Some("MIIEvQ1BADANBgkqhk1G9w0BAQEFAASCBKcwggSjAg=="),
            ),
            ("DATABASE_URL=postgres://postgres:postgres@db/app", None),
            ("AUTH_URL=https://login.test/oauth2/authorize", None),
            ("DB_PASSWORD=password", None),
            ("TOKEN_LIFETIME=86400000", None),
            ("API_KEY=your-api-key-here-123", None),
            ("KEY_FILE=/etc/ssl/server1.key", None),
            ("NODE_ENV=development", None),
            ("MODEL=deepseek-v4-flash-20260101", None),
            ("TOKEN=abc", None),
            ("TOKEN=\"", None),
        ] {
            assert_eq!(secrets_in(line).first().map(|found| found.1), secret, "{line}");
        }
    }
}
