//! Opens a web page for the user.

use std::io;

use super::process::{self, Environment};

/// `BROWSER` names the program, where the system's own choice is not wanted.
pub fn open(url: &url::Url, environment: &Environment) -> io::Result<()> {
    let (usual, arguments): (&str, &[&str]) = match std::env::consts::OS {
        "macos" => ("open", &[]),
        // `cmd /c start` would read the `&` in a query.
        "windows" => ("rundll32", &["url.dll,FileProtocolHandler"]),
        _ => ("xdg-open", &[]),
    };
    let chosen = environment.get("BROWSER").filter(|program| !program.is_empty());
    let (program, arguments) = chosen.map_or((usual.into(), arguments), |program| (program, &[][..]));
    let mut command = process::command(program, environment);
    command.args(arguments).arg(url.as_str());
    process::spawn_detached(command)
}
