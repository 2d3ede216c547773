//! Reads what went wrong with a request, and decides whether another try can help.

use std::time::{Duration, SystemTime};

use reqwest::Response;
use serde_json::Value;
use url::Url;

use super::http::{proxy_variables, read_some};
use super::model::Host;

/// A host that asks for a longer wait than this is out of quota, not busy.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Why there is no reply. The text says what happened and what to do.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    ContextTooLong(String),
    #[error("{0}")]
    ContentRefused(String),
    #[error("{0}")]
    BadKey(String),
    #[error("{0}")]
    Other(String),
}

/// Why one attempt failed.
#[derive(Debug)]
pub(super) enum Fault {
    /// The same request may work. Without a `wait`, back off.
    Passing {
        cause: String,
        wait: Option<Duration>,
    },
    /// The model repeats itself without end.
    Looping,
    Refused(Refusal),
    Final(Failure),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Final(failure)
    }
}

impl Fault {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self::Passing { cause: cause.into(), wait: None }
    }

    pub fn unreachable(url: &Url, error: &reqwest::Error) -> Self {
        let reason = root_cause(error);
        let proxy =
            proxy_variables(url).next().map(|(name, _)| format!(" ({name} is set)")).unwrap_or_default();
        let cause = format!("cannot reach {}{proxy}: {reason}", shown(url));
        if reason.contains("certificate") {
            let advice =
                "If your network uses its own authority, add it to the system's store or set SSL_CERT_FILE";
            return Failure::Other(format!("{cause}. {advice}.")).into();
        }
        Self::passing(cause)
    }

    /// The failure to report when there will be no further try.
    pub fn give_up(self, host: &Host) -> Failure {
        match self {
            Self::Passing { cause, .. } => Failure::Other(cause),
            Self::Looping => Failure::Other(
                "the model kept repeating itself, so its reply was stopped. Reword the request or change the effort."
                    .into(),
            ),
            Self::Refused(refusal) => refusal.failure(host),
            Self::Final(failure) => failure,
        }
    }
}

/// An error that the host sent, as a status or inside a stream.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    message: String,
    url: Box<Url>,
    wait: Option<Duration>,
}

impl Refusal {
    pub async fn read(mut response: Response, host: &Host) -> Self {
        let body = tokio::time::timeout(Duration::from_secs(5), read_some(&mut response, 64 << 10)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let message = match (serde_json::from_slice(&body), header("location")) {
            (_, Some(location)) => format!("moved to {location}"),
            (Ok(json), _) => message_of(&json),
            _ if body.trim_ascii_start().starts_with(b"<") => String::new(),
            _ => String::from_utf8_lossy(&body).into_owned(),
        };
        tracing::debug!(status = response.status().as_u16(), request_id = header("x-request-id"), "refused");
        let wait = header("retry-after").and_then(|value| retry_after(value, SystemTime::now()));
        Self {
            status: response.status().as_u16(),
            message: tidy(&message, host),
            url: response.url().clone().into(),
            wait,
        }
    }

    /// An `error` member of a stream that began with 200.
    pub fn in_stream(error: &Value, url: &Url, host: &Host) -> Self {
        let code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let status = code.filter(|code| (400..600).contains(code)).map(|code| code as u16);
        let status = status.unwrap_or(if error["type"] == "invalid_request_error" { 400 } else { 500 });
        Self { status, message: tidy(&message_of(error), host), url: url.clone().into(), wait: None }
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }

    /// The model's window, if the refusal names it as DeepSeek, vLLM and llama.cpp do.
    pub fn window(&self) -> Option<u64> {
        let leads = ["context length is ", "available context size "];
        number(leads.iter().find_map(|lead| self.message.split_once(lead))?.1.split(' ').next()?)
    }

    /// The tokens left for a reply, if the refusal also gives the size of the input.
    pub fn room(&self) -> Option<u64> {
        self.window()?
            .checked_sub(number(self.message.split_once(" in the messages")?.0.rsplit(' ').next()?)?)
    }

    /// A passing fault if waiting may help, else a final one.
    pub fn judge(self, host: &Host) -> Fault {
        let busy = matches!(self.status, 408 | 409 | 425 | 429 | 500 | 502..);
        if !busy || self.is_too_long() || self.is_moderated() || self.is_out_of_quota() {
            return self.failure(host).into();
        }
        Fault::Passing { cause: self.summary(), wait: self.wait }
    }

    fn failure(&self, host: &Host) -> Failure {
        let summary = self.summary();
        let other = |advice: &str| Failure::Other(format!("{summary}. {advice}"));
        match self.status {
            _ if self.is_moderated() => Failure::ContentRefused(format!(
                "{summary}. The host's content filter refuses some text in this conversation, and will until it is dropped."
            )),
            _ if self.is_too_long() => Failure::ContextTooLong(format!(
                "{summary}. The conversation is too long for this model: compact it or start a new one."
            )),
            401 if host.key.is_none() => {
                Failure::BadKey(format!("{summary}. No API key is set. {}", host.key_advice()))
            }
            401 => Failure::BadKey(format!("{summary}. The API key was refused. {}", host.key_advice())),
            402 => other("The account has no balance left: top it up, then try again."),
            429 if self.is_out_of_quota() => match self.wait {
                Some(wait) => other(&format!("Try again in {} minutes.", wait.as_secs().div_ceil(60))),
                None => other("The quota is used up: wait until it renews, or change the provider."),
            },
            300..=399 => other("Set the base URL to the new address."),
            404 | 405 => other("Check the model's name and the base URL, which on many hosts ends in /v1."),
            _ if self.mentions(&["model name", "model not", "unknown model"]) => {
                other("Choose another with -M or /model.")
            }
            _ => Failure::Other(summary),
        }
    }

    pub fn summary(&self) -> String {
        let colon = if self.message.is_empty() { "" } else { ": " };
        format!("{} answered {}{colon}{}", shown(&self.url), self.status, self.message.trim_end_matches('.'))
    }

    pub fn is_too_long(&self) -> bool {
        let phrases = [
            "context length",
            "context_length",
            "context size",
            "context window",
            "prompt is too long",
            "input is too long",
            "range of input length",
            "exceed max message tokens",
            "exceeds the maximum number of tokens",
        ];
        self.status == 413 || (self.status != 429 && self.mentions(&phrases))
    }

    fn is_moderated(&self) -> bool {
        self.mentions(&[
            "content exists risk",
            "inappropriate content",
            "sensitive information",
            "content management policy",
        ])
    }

    fn is_out_of_quota(&self) -> bool {
        let phrases = [
            "usage quota",
            "current quota",
            "allocated quota",
            "insufficient",
            "usage limit",
            "额度",
            "余额",
        ];
        self.wait.is_some_and(|wait| wait > LONGEST_WAIT) || (self.status == 429 && self.mentions(&phrases))
    }
}

fn number(word: &str) -> Option<u64> {
    word.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()
}

/// Hosts nest the message in `error`, `detail` or a list.
fn message_of(json: &Value) -> String {
    let inner =
        ["error", "message", "detail"].iter().find_map(|key| json.get(key).filter(|value| !value.is_null()));
    match (json, inner.or(json.get(0))) {
        (Value::String(text), _) => text.clone(),
        (_, Some(inner)) => message_of(inner),
        (Value::Object(fields), _) if fields.is_empty() => String::new(),
        _ => json.to_string(),
    }
}

/// One short line, without the key, which some hosts echo.
fn tidy(message: &str, host: &Host) -> String {
    let key = host.key.as_ref().map(|key| key.expose().trim()).filter(|key| key.len() >= 6);
    let message = key.map_or_else(|| message.to_owned(), |key| message.replace(key, "<key>"));
    message.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(600).collect()
}

/// The URL without its query, which may hold a key.
pub(super) fn shown(url: &Url) -> &str {
    &url[..url::Position::AfterPath]
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    match value.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default()),
    }
}

/// Half a second, doubling up to ten, with a tenth of jitter.
pub(super) fn backoff(retry: u32) -> Duration {
    let seconds = (0.25 * 2f64.powi(retry.min(8) as i32)).min(10.0);
    Duration::from_secs_f64(seconds * (0.9 + 0.2 * fastrand::f64()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Fri, 01 Jan 2027 00:00:00 GMT").unwrap();
        for (value, millis) in [
            ("2", Some(2000)),
            ("0.5", Some(500)),
            ("Fri, 01 Jan 2027 00:00:07 GMT", Some(7000)),
            ("Thu, 31 Dec 2026 00:00:00 GMT", Some(0)),
            ("-1", None),
            ("NaN", None),
            ("soon", None),
        ] {
            assert_eq!(retry_after(value, now), millis.map(Duration::from_millis), "{value}");
        }
    }

    #[test]
    fn the_message_is_found_however_it_is_nested() {
        for body in [
            json!({"error": {"message": "no", "code": 1}}),
            json!({"error": "no"}),
            json!({"error": null, "message": "no"}),
            json!({"detail": "no"}),
            json!([{"error": {"message": "no"}}]),
        ] {
            assert_eq!(message_of(&body), "no", "{body}");
        }
    }

    #[test]
    fn a8_backoff_grows_and_is_bounded() {
        for (retry, seconds) in [(1, 0.5), (2, 1.0), (5, 8.0), (6, 10.0), (u32::MAX, 10.0)] {
            assert!((backoff(retry).as_secs_f64() / seconds - 1.0).abs() < 0.11, "{retry}");
        }
    }
}
