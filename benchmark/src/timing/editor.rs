//! An editor's side of the Agent Client Protocol, which reads every update and allows every call.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Child;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::PATIENCE;

pub struct Editor {
    outgoing: Sender<Value>,
    responses: Receiver<Value>,
    requests: u64,
    session: Value,
}

impl Editor {
    /// Opens a new conversation in `folder`, or loads the one with the id `resumed`.
    pub fn connect(child: &mut Child, folder: &Path, resumed: Option<&str>) -> Result<Editor> {
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        let ((outgoing, queue), (respond, responses)) = (channel::<Value>(), channel());
        thread::spawn(move || {
            queue.iter().try_for_each(|message| input.write_all(format!("{message}\n").as_bytes()))
        });
        let answers = outgoing.clone();
        thread::spawn(move || {
            for line in BufReader::new(output).lines() {
                let message: Value = serde_json::from_str(&line?)?;
                match message["method"].as_str() {
                    None => respond.send(message)?,
                    Some("session/request_permission") => answers.send(allow(&message))?,
                    Some(_) => {}
                }
            }
            anyhow::Ok(())
        });

        let mut editor = Editor { outgoing, responses, requests: 0, session: resumed.into() };
        editor.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}))?;
        editor.response()?;
        let mut place = json!({"cwd": folder, "mcpServers": []});
        if let Some(id) = resumed {
            place["sessionId"] = id.into();
            editor.request("session/load", place)?;
            editor.response()?;
        } else {
            editor.request("session/new", place)?;
            editor.session = editor.response()?["sessionId"].take();
        }
        Ok(editor)
    }

    pub fn prompt(&mut self, text: &str) -> Result<()> {
        self.request(
            "session/prompt",
            json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}),
        )
    }

    pub fn cancel(&self) -> Result<()> {
        let params = json!({"sessionId": self.session});
        Ok(self.outgoing.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}))?)
    }

    /// The result of the latest request.
    pub fn response(&self) -> Result<Value> {
        let mut response = self.responses.recv_timeout(PATIENCE).context("the editor got no response")?;
        ensure!(response["error"].is_null(), "the editor got the error {}", response["error"]);
        Ok(response["result"].take())
    }

    fn request(&mut self, method: &str, params: Value) -> Result<()> {
        self.requests += 1;
        Ok(self
            .outgoing
            .send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}))?)
    }
}

fn allow(request: &Value) -> Value {
    let mut options = request["params"]["options"].as_array().into_iter().flatten();
    let once = options.find(|option| option["kind"] == "allow_once").map(|option| &option["optionId"]);
    json!({"jsonrpc": "2.0", "id": request["id"], "result": {"outcome": {"outcome": "selected", "optionId": once}}})
}
