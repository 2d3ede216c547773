//! Reading, editing and searching huge and oddly encoded files.

use anyhow::Result;
use deepcode_benchmark::Stage;
use serde_json::json;

use super::case::{CONVERSING, Case, HEADLESS, Input, Trial, case, nothing};
use crate::timing::inputs::{self, NEEDLE};
use crate::timing::usage::Sample;

static HUGE: Input = Input { unit: "KB", sizes: &[3000, 30_000], prepare: write_huge_files };
static WRITTEN: Input = Input { unit: "KB", sizes: &[20, 200], prepare: nothing };

pub static CASES: &[Case] = &[
    case("file-read", CONVERSING, &HUGE, |trial| read(trial, "plain.py")),
    case("file-read-gbk", HEADLESS, &HUGE, |trial| read(trial, "gbk.py")),
    case("file-read-utf16", HEADLESS, &HUGE, |trial| read(trial, "utf16.py")),
    case("file-read-one-line", HEADLESS, &HUGE, |trial| {
        trial.call("read", json!({"file_path": "line.py"}), "def ")
    }),
    case("file-grep", CONVERSING, &HUGE, |trial| grep(trial, "plain.py", NEEDLE)),
    case("file-grep-gbk", HEADLESS, &HUGE, |trial| grep(trial, "gbk.py", "季度返利")),
    case("file-grep-utf16", HEADLESS, &HUGE, |trial| grep(trial, "utf16.py", "季度返利")),
    case("file-edit", CONVERSING, &HUGE, |trial| edit(trial, "plain.py")),
    case("file-edit-gbk", HEADLESS, &HUGE, |trial| edit(trial, "gbk.py")),
    case("file-edit-utf16", HEADLESS, &HUGE, |trial| edit(trial, "utf16.py")),
    case("file-edit-no-match", HEADLESS, &HUGE, |trial| {
        let old = format!("def {NEEDLE}(year):\n    return LIMIT");
        trial.call(
            "edit",
            json!({"file_path": "plain.py", "old_string": old, "new_string": ""}),
            "was not found",
        )
    }),
    case("file-write", CONVERSING, &WRITTEN, |trial| {
        let name = format!("new{}.py", trial.fresh());
        trial.call(
            "write",
            json!({"file_path": name, "content": inputs::source(1, trial.size * 1000)}),
            "Created",
        )
    }),
];

/// The same code as UTF-8, as GBK with CRLF, as UTF-16, and on one line. What is sought is at the end.
fn write_huge_files(stage: &Stage, kilobytes: usize) -> Result<()> {
    let code = inputs::source(7, kilobytes * 1000).replace("Adds up", "计算每个订单的合计");
    let text = format!("{code}def {NEEDLE}():\n    return 0  # 季度返利\n");
    stage.put("plain.py", &text);
    stage.put("gbk.py", encoding_rs::GBK.encode(&text.replace('\n', "\r\n")).0);
    stage.put(
        "utf16.py",
        [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    stage.put("line.py", text.replace('\n', " "));
    Ok(())
}

fn read(trial: &Trial, file: &str) -> Result<Sample> {
    trial.call("read", json!({"file_path": file, "offset": -100}), "季度返利")
}

fn grep(trial: &Trial, file: &str, pattern: &str) -> Result<Sample> {
    trial.call("grep", json!({"pattern": pattern, "path": file}), pattern)
}

fn edit(trial: &Trial, file: &str) -> Result<Sample> {
    trial.call(
        "edit",
        json!({"file_path": file, "old_string": "# 季度返利", "new_string": "+ 1 # 季度返利"}),
        "updated",
    )
}
