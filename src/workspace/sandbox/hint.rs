//! Recognises, in what a command printed, that the sandbox may have stopped it.

/// In lower case.
const SIGNS: [&str; 4] =
    ["read-only file system", "permission denied", "operation not permitted", "device or resource busy"];
const NETWORK_SIGNS: [&str; 20] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "failure resolving",
    "failure in name resolution",
    "name or service not known",
    "nodename nor servname",
    "failed to lookup address",
    "unknownhostexception",
    "eai_again",
    "enotfound",
    "connection refused",
    "econnrefused",
    "failed to connect",
    "cannot connect to",
    "no matching distribution",
    "enotcached",
    "offline mode",
    "--offline",
    "network was disabled",
];

/// The line that tells the model of the way out, if the output calls for it.
pub fn blocked_hint(output: &str, network: bool) -> Option<String> {
    let output = output.to_ascii_lowercase();
    let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let limit = if !network && shows(&NETWORK_SIGNS) {
        "has no network and cannot reach this machine's servers"
    } else if shows(&SIGNS) {
        "blocks writes outside the workspace and to protected files, reading credentials, and host sockets"
    } else {
        return None;
    };
    Some(format!(
        "[the sandbox {limit}; if that is the cause, retry with unsandboxed: true, which asks the user]"
    ))
}
