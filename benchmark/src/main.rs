//! Serves a script for trying deepcode by hand, or times its steps.

mod steps;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use deepcode_benchmark::{Reply, Service};

const USAGE: &str = r#"usage:
  deepcode-benchmark serve SCRIPT.json   play a list of replies, and print the URL to use as BASE_URL
  deepcode-benchmark steps BINARY        time a release build of deepcode

A script: [{"calls": [["bash", {"command": "ls"}]]}, {"reasoning": "Hm.", "text": "Done.", "pace": 20}]
A reply may also have: raw, cutOff, usage, delay, status, headers, fault (["reset" | "stall" | "end", EVENTS])."#;

fn main() -> ExitCode {
    let outcome = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [command, script] if command == "serve" => serve(script.as_ref()),
        [command, binary] if command == "steps" => steps::report(binary.as_ref()),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve(script: &Path) -> Result<(), Box<dyn Error>> {
    let read = || Ok::<Vec<Reply>, Box<dyn Error>>(serde_json::from_slice(&std::fs::read(script)?)?);
    let service = Service::start();
    service.script(read().map_err(|error| format!("{}: {error}", script.display()))?);
    println!("{}", service.url());
    loop {
        std::thread::park();
    }
}
