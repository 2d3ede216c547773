//! Tells the model what the sandbox refused, when a command complains of it.

#[cfg(unix)]
mod refusals;
#[cfg(unix)]
mod relay;

#[cfg(unix)]
pub(super) use self::relay::explaining;

/// How each note on a refusal starts.
const OPENING: &str = "[the sandbox refused ";

#[cfg(unix)]
pub(super) const HALF_CHANGED: &str = "[git was refused halfway, so the working tree may be half changed. \
                                       Tell the user that /undo restores its files]";
const LEAVING: &str = "unsandboxed: true";

/// What the sandbox refused, if that is what this note on a command tells.
pub fn refusal_in(note: &str) -> Option<&str> {
    let is_refusal = note.starts_with(OPENING) || note.contains(" is protected");
    note.strip_prefix('[')?.strip_suffix(']').filter(|_| is_refusal)
}

/// Ends a command's notes with what to do about a refusal. `instead` is the advice where it cannot leave
/// the sandbox.
pub fn add_way_out(notes: &mut Vec<String>, instead: Option<&str>) {
    let mut refused = notes.iter().any(|note| note.starts_with(OPENING) && !note.contains("unsandboxed"));
    if instead.is_some() {
        for note in notes.iter_mut() {
            let Some((before, _)) = note.rsplit_once(LEAVING) else { continue };
            if let Some(clause) = before.rfind(". ").max(before.rfind("; ")) {
                note.replace_range(clause.., "]");
            }
            refused = true;
        }
    }
    let usual = "if the task needs that, retry with unsandboxed: true, which asks the user";
    notes.extend(refused.then(|| format!("[{}]", instead.unwrap_or(usual))));
}

#[cfg(not(unix))]
pub(super) async fn explaining<T>(
    _: super::Policy,
    _: std::path::PathBuf,
    start: impl Future<Output = T>,
) -> T {
    start.await
}
