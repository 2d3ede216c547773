//! Times what deepcode adds between the end of one reply and the arrival of the next request.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use deepcode_benchmark::{Reply, Stage};
use serde_json::json;

const ARGS: [&str; 3] = ["-y", "-n", "Do the task."];

pub fn report(binary: &Path) -> Result<(), Box<dyn Error>> {
    let binary = binary.canonicalize().map_err(|error| format!("{}: {error}", binary.display()))?;
    let row = |name: &str, mut times: Vec<Duration>| {
        times.sort();
        println!("{name:<32}{:>8.2} ms", times[times.len() / 2].as_secs_f64() * 1e3);
    };
    let read = |n: usize| Reply::call("read", json!({"file_path": format!("{n}.txt")}));
    let shell = |n: usize| Reply::call("bash", json!({"command": format!("echo {n} > out.txt")}));
    let edit = |n: usize| {
        let arguments =
            json!({"file_path": format!("{n}.txt"), "old_string": "line 0 ", "new_string": "first line "});
        [read(n), Reply::call("edit", arguments)]
    };
    let words: String = (0..30_000).map(|n| format!("{n} ")).collect();

    println!("Medians, with a model that takes no time:");
    row("launch to request", (0..7).map(|_| launch(&binary)).collect());
    row("shell step", gaps(&binary, (0..20).map(shell)));
    row("read step", gaps(&binary, (0..20).map(read)));
    row("edit step", gaps(&binary, (0..20).flat_map(edit)).into_iter().skip(1).step_by(2).collect());
    row("step at 250,000 tokens", gaps(&binary, (0..100).map(read)).split_off(85));
    row("reply of 40,000 deltas", gaps(&binary, [read(0).reasoning(&words[..160_000])]));
    Ok(())
}

fn launch(binary: &Path) -> Duration {
    let stage = Stage::new(binary);
    let run = stage.run(ARGS).success();
    stage.requests()[0].arrived - run.started
}

fn gaps(binary: &Path, script: impl IntoIterator<Item = Reply>) -> Vec<Duration> {
    let stage = Stage::new(binary);
    for file in 0..100 {
        let lines = (0..150).map(|line| format!("line {line} of file {file}, with enough text to fill it\n"));
        stage.put(format!("{file}.txt"), lines.collect::<String>());
    }
    stage.git_commit();
    stage.script(script);
    stage.run(ARGS).success();
    stage.requests().windows(2).filter_map(|pair| Some(pair[1].arrived - pair[0].answered?)).collect()
}
