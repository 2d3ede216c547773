//! The variables that follow from a policy's limits on reading and writing.

use std::path::Path;
use std::process::Command;

use super::Policy;
use crate::workspace::secrets::secret_in_variable;

pub fn adjust(command: &mut Command, policy: &Policy, cache_folder: &Path) {
    if policy.hides_variables {
        withhold_secrets(command);
    }
    let workdir = command.get_current_dir().and_then(|folder| folder.canonicalize().ok());
    if workdir.is_some_and(|it| !policy.writable.iter().any(|folder| it.starts_with(folder))) {
        // Cargo builds inside the project, so it could run no test in a read-only one.
        command.env("CARGO_TARGET_DIR", cache_folder.join("cargo-target"));
        // Pytest keeps its cache under this. Its own option is an error where the cache is switched off.
        command.env("TOX_ENV_DIR", cache_folder.join("pytest"));
        command.env("RUFF_CACHE_DIR", cache_folder.join("ruff"));
    }
}

/// What the settings give a command stays, since the user chose to pass it.
fn withhold_secrets(command: &mut Command) {
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        let is_secret = secret_in_variable(&name.to_string_lossy(), &value).is_some();
        if !is_secret || command.get_envs().any(|(given, _)| given == name) {
            continue;
        }
        // With no address at all, an installer would turn to the public index.
        match without_login(&value).filter(|rest| secret_in_variable("", rest).is_none()) {
            Some(address) => command.env(name, address),
            None => command.env_remove(name),
        };
    }
}

/// `None` if any of a login may be left, or if the secret is not a login.
fn without_login(value: &str) -> Option<String> {
    let mut address = url::Url::parse(value).ok().filter(|_| value.contains('@'))?;
    address.set_password(None).and_then(|()| address.set_username("")).ok()?;
    Some(String::from(address)).filter(|address| !address.contains('@'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_part_of_a_password_stays_in_an_address() {
        let kept = super::without_login("https://me:p@ss@example.org/simple");
        assert_eq!(kept.as_deref(), Some("https://example.org/simple"));
        assert_eq!(super::without_login("https://me:p@s/s@example.org/simple"), None);
    }
}
