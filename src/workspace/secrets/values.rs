//! Tells the secrets in a `.env` file, or one like it, from its ordinary values.
//!
//! Values are taken as they are written, without expansion, because that is how a tool prints them.

use super::names::{Holds, holds, is_certain};
use super::words::{is_identifier, is_placeholder};

/// Masking anything shorter wherever it occurs would mangle ordinary text.
pub const SHORTEST: usize = 8;
const SHORTEST_IN_PLACE: usize = 4;
/// Words that run to this length are a passphrase, which code does not hold by chance.
const PASSPHRASE: usize = 16;

/// A secret value, and where it is masked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secret<'a> {
    Everywhere(&'a str),
    /// Code may hold the same word or number by chance, so only where it stands as a secret.
    InPlace(&'a str),
}

/// Each secret with the name of its variable. Commented-out lines count: old keys are often still live.
pub fn secrets_in(content: &str) -> Vec<(&str, Secret<'_>)> {
    let mut found = Vec::new();
    let mut name = "SECRET";
    for written in content.lines() {
        let line = written.trim().trim_start_matches(['#', ' ']);
        let is_comment = written.trim_start().starts_with('#');
        let with_colon = line.split_once(": ").filter(|(name, _)| !is_comment && is_variable(name));
        let value =
            match with_colon.or_else(|| assignment(line)).map(|(name, it)| (name, unquoted(it.trim()))) {
                Some((variable, value)) if !value.trim_matches(['=', '"', '\'']).is_empty() => {
                    name = variable;
                    secret_part(name, value)
                }
                // The body of a key that spans lines.
                _ => Some(line.trim_end_matches(['"', '\'']))
                    .filter(|line| is_base64(line) && !is_identifier(line))
                    .map(Secret::Everywhere)
                    .or_else(|| listed_password(line).filter(|_| !is_comment)),
            };
        found.extend(value.map(|value| (name, value)));
    }
    found
}

/// The environment is full of paths and hashes, so there it takes a telling name, or an address that lets one in.
pub fn secret_in_variable<'a>(name: &str, value: &'a str) -> Option<Secret<'a>> {
    let is_path = matches!(name, "PWD" | "OLDPWD")
        || ((value.starts_with('/') || value.contains('\\')) && !is_certain(name));
    let is_named = !is_path
        && match holds(name) {
            Holds::Setting => false,
            Holds::Either => value.len() >= 16 && !value.contains(' '),
            Holds::Likely | Holds::Secret => true,
        };
    let has_login = value.contains("://") && value.contains('@');
    if is_named || has_login {
        return secret_part(name, value);
    }
    webhook_secret(name, value).or_else(|| field_secret(value.split_once("://")?.1))
}

/// In a connection string, or a query.
fn field_secret(value: &str) -> Option<Secret<'_>> {
    let mut fields = value.split([';', '&', '?']).skip(1).filter_map(|field| field.split_once('='));
    fields.find_map(|(name, value)| {
        let is_signature = name == "sig" || name.to_ascii_lowercase().ends_with("signature");
        judge(if is_signature { Holds::Secret } else { holds(name) }, value)
    })
}

/// Whoever has a webhook's address can post to it. The secret runs from its first token to its end.
fn webhook_secret<'a>(name: &str, value: &'a str) -> Option<Secret<'a>> {
    let (_, path) = value.split_once("://")?.1.split_once('/')?;
    let says_hook = [name, value].iter().any(|text| text.to_ascii_lowercase().contains("hook"));
    let is_opaque = |part: &&str| part.len() >= 20 && !is_identifier(part) && !is_placeholder(part);
    let token = path.split(['/', '?', '&', '=']).find(is_opaque).filter(|_| says_hook)?;
    Some(Secret::Everywhere(&path[path.find(token)?..]))
}

/// Whether a line, which a search may have put a path before, could come from a file of secrets.
pub fn looks_secret(line: &str) -> bool {
    let end = line.rsplit([':', '-']).next().unwrap_or(line);
    // A bare hash is more likely a commit.
    let is_hash = end.len() == line.len() && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    assigned_secret(line).is_some() || (end.len() >= 32 && is_base64(end) && is_random(end) && !is_hash)
}

pub fn assigned_secret(line: &str) -> Option<(&str, Secret<'_>)> {
    let is_setting = |name: &str| !name.contains(|c: char| c.is_ascii_lowercase()) || name.starts_with('_');
    let (name, value) = assignment(line).filter(|(name, _)| is_setting(name))?;
    Some((name, secret_part(name, unquoted(value.trim()))?))
}

/// Whatever leads up to the name is passed over: `export`, a registry, or a path and line number.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (before, value) = line.split_once('=')?;
    let name = before.trim_end().rsplit([' ', '\t', ':']).next()?;
    is_variable(name).then_some((name, value))
}

/// In the forms of `.netrc` and `.pgpass`.
fn listed_password(line: &str) -> Option<Secret<'_>> {
    let after_word = line.split_whitespace().skip_while(|word| *word != "password").nth(1);
    after_word.or_else(|| line.splitn(5, ':').nth(4)).and_then(|password| judge(Holds::Secret, password))
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_base64(line: &str) -> bool {
    line.len() >= 20
        && line.contains(|c: char| c.is_ascii_alphabetic())
        && line.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
}

pub fn unquoted(value: &str) -> &str {
    let Some(quote) = value.chars().next().filter(|c| "\"'`".contains(*c)) else {
        return value.split(" #").next().unwrap_or(value).split("\t#").next().unwrap_or(value).trim_end();
    };
    let inside = &value[1..];
    let end = inside.match_indices(quote).find(|(at, _)| !inside[..*at].ends_with('\\'));
    end.map_or(inside, |(at, _)| &inside[..at])
}

fn secret_part<'a>(name: &str, value: &'a str) -> Option<Secret<'a>> {
    if let Some(secret) = webhook_secret(name, value).or_else(|| field_secret(value)) {
        return Some(secret);
    }
    if let Some((_, address)) = value.split_once("://") {
        let mut parts = address.split(['/', '?', '&', '=']).skip(1);
        return match address.rsplit_once('@') {
            Some((user, _)) => url_secret(user),
            None => parts.find(|part| is_random(part)).map(Secret::Everywhere),
        };
    }
    let upper = name.to_ascii_uppercase();
    if ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || ["_FILE", "_PATH", "_DIR"].iter().any(|end| upper.ends_with(end))
    {
        return None;
    }
    // The last word, as after `Bearer`.
    let random = || value.rsplit(' ').next().filter(|word| is_random(word));
    judge(holds(name), value).or_else(|| random().map(Secret::Everywhere))
}

/// The secret in what stands before a URL's `@`. With no password, that is a token or only a name.
pub fn url_secret(login: &str) -> Option<Secret<'_>> {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    match judge(Holds::Secret, password) {
        password @ Some(Secret::Everywhere(_)) => password,
        _ if is_token(user) => Some(Secret::Everywhere(user)),
        password => password,
    }
}

pub fn is_token(value: &str) -> bool {
    value.len() >= 20 && value.contains(|c: char| c.is_ascii_digit()) && !is_placeholder(value)
}

/// What a name makes of a value that need not look random.
fn judge(name: Holds, value: &str) -> Option<Secret<'_>> {
    let shortest = if name == Holds::Secret { SHORTEST_IN_PLACE } else { SHORTEST };
    if name == Holds::Setting || value.len() < shortest || is_placeholder(value) {
        return None;
    }
    let (is_words, is_number) = (is_identifier(value), value.bytes().all(|byte| byte.is_ascii_digit()));
    let is_key_header = value.starts_with("-----BEGIN") && !value.contains("\\n");
    let is_plain = !value.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
    let may_be_code = value.len() < SHORTEST
        || (is_number && (value.ends_with("000") || "01234567890".contains(value)))
        || (is_words && value.len() < PASSPHRASE && is_plain)
        || (is_words
            && value.len() < PASSPHRASE
            && name == Holds::Likely
            && value.starts_with(char::is_lowercase));
    match name {
        _ if is_key_header || (is_words && value.starts_with('/')) => None,
        Holds::Either if may_be_code || is_number || (is_words && !is_certain(value)) => None,
        Holds::Likely if may_be_code && is_number => None,
        _ if may_be_code => Some(Secret::InPlace(value)),
        _ => Some(Secret::Everywhere(value)),
    }
}

/// Has a long unbroken run that keeps switching between letters and digits, or between cases.
pub fn is_random(value: &str) -> bool {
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
            ("CHAT=https://hooks.test/T01/B02/qWeRtYzXcVbNmLkJhGfDsApO", Some("qWeRtYzXcVbNmLkJhGfDsApO")),
            ("WEBHOOK=https://chat.test/a1b2c3d4e5f6a7b8c9d0e1@f2/g3", Some("a1b2c3d4e5f6a7b8c9d0e1@f2/g3")),
            ("WEBHOOK_URL=https://shop.test/api/stripe-payment-succeeded", None),
            ("FLOW=https://a.test/a8F3kL9qZ2xW7vB4nM6tY1/run?v=1&sig=Lm5Nb7-Qx2", Some("Lm5Nb7-Qx2")),
            ("STRIPE=a8F3kL9qZ2xW7vB4nM6tY1", Some("a8F3kL9qZ2xW7vB4nM6tY1")),
            (
                "MIIEvQ1BADANBgkqhk1G9w0BAQEFAASCBKcwggSjAg==\"",
                Some("MIIEvQ1BADANBgkqhk1G9w0BAQEFAASCBKcwggSjAg=="),
            ),
            ("export\tTOKEN=abc123def456", Some("abc123def456")),
            ("TOKEN: abc123def456=", Some("abc123def456=")),
            ("//registry.test/:_authToken=abc123def456", Some("abc123def456")),
            ("DB=Server=db;User Id=sa;Password=s3cr3tpw9;", Some("s3cr3tpw9")),
            ("DB=jdbc:mysql://db/app?user=me@db&password=s3cr3tpw9", Some("s3cr3tpw9")),
            ("HEADER=Bearer a8F3kL9qZ2xW7vB4nM6tY1", Some("a8F3kL9qZ2xW7vB4nM6tY1")),
            ("machine git.test login me password s3cr3tpw9", Some("s3cr3tpw9")),
            ("db:5432:*:me:s3cr3tpw9", Some("s3cr3tpw9")),
            ("# Auth: Keycloak, see password Rotation", None),
            ("AUTH_USER_MODEL=accounts.User", None),
            ("url = https://JohnSmith@git.test/a", None),
            ("TOKEN=$(pass show Token1)", None),
            ("DATABASE_URL=postgres://postgres:postgres@db/app", None),
            ("AUTH_URL=https://login.test/oauth2/authorize", None),
            ("DB_PASSWORD=password", None),
            ("TOKEN_LIFETIME=86400000", None),
            ("API_KEY=your-api-key-here-123", None),
            ("KEY_FILE=/etc/ssl/server1.key", None),
            ("NODE_ENV=development", None),
            ("MODEL=deepseek-v4-flash-20260101", None),
            ("SORT_KEY=createdAt", None),
            ("TOKENIZER=cl100k_base", None),
            ("AUTH_CALLBACK=/auth/callback", None),
            ("PASSWORD_RESET_ROUTE=/account/reset-password", None),
            ("CACHE_KEY=app:users:v2", None),
            ("TOKEN_STORAGE_KEY=my-application-auth-token", None),
            ("AUTH_SCOPES=openid profile email", None),
            ("KEYSPACE=orders_eu2", None),
            ("AUTHOR=Jane Doe 2nd", None),
            ("LIST=https://a.test/items?page=1&sort_key=createdAt", None),
            ("# src/components/button/index", None),
            ("DB_PASSWORD=CorrectHorse", Some("CorrectHorse")),
            ("PGPASSWORD=CorrectHorse", Some("CorrectHorse")),
            ("SMTP_PASS_PROD=CorrectHorse", Some("CorrectHorse")),
            ("apiKey=CorrectHorse", Some("CorrectHorse")),
            ("JWT_KEY=CorrectHorse", Some("CorrectHorse")),
            ("FLASK_KEY=MySecretValue", Some("MySecretValue")),
            ("STRIPE_KEY=sk_live_4eC39HqLy", Some("sk_live_4eC39HqLy")),
            ("MAPS_KEY=xKfPqLmZwRtY", Some("xKfPqLmZwRtY")),
            ("TOKEN_GITHUB=ghp_abc123def", Some("ghp_abc123def")),
            ("AWS_SECRET_ACCESS_KEY=/JalrXUtnFEMI/K7MDENG", Some("/JalrXUtnFEMI/K7MDENG")),
            ("TOKEN=abc", None),
            ("TOKEN=\"", None),
        ] {
            assert_eq!(
                secrets_in(line).first().map(|found| found.1),
                secret.map(Secret::Everywhere),
                "{line}"
            );
        }
    }
}
