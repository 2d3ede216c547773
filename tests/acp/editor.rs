//! An editor that speaks the protocol's JSON by hand, so that the tests pin the wire format.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Stage, native};

pub struct Editor {
    child: Child,
    messages: Receiver<String>,
    last_id: u64,
    responses: HashMap<u64, Value>,
    pub cwd: PathBuf,
    pub session: String,
    /// Every notification's and request's parameters, in order.
    pub heard: Vec<Value>,
    /// The results for the next permission requests and forms. With none left, they stay open.
    pub answers: Vec<Value>,
    /// The open files. Like a real editor, it saves one that it is asked to write.
    pub buffers: HashMap<PathBuf, String>,
}

pub fn choose(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}

impl Editor {
    pub fn start(stage: &Stage, flags: &[&str], can: Value) -> Self {
        let mut command = stage.command(["--acp"].iter().chain(flags));
        // The session's folder counts, not the process's.
        command.current_dir(stage.home()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let ((sender, messages), out) = (channel(), BufReader::new(child.stdout.take().unwrap()));
        std::thread::spawn(move || out.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let (responses, session, heard, answers, buffers) = Default::default();
        let mut editor = Self {
            child,
            messages,
            last_id: 0,
            responses,
            cwd: stage.work(),
            session,
            heard,
            answers,
            buffers,
        };
        let hello = editor.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": can}));
        assert_eq!(hello["protocolVersion"], 1);
        editor
    }

    /// With a new session, in the mode `ask` unless the flags choose another.
    pub fn open(stage: &Stage, flags: &[&str], can: Value) -> Self {
        let mut editor = Self::start(stage, &crate::harness::asking(flags), can);
        editor.new_session();
        editor
    }

    pub fn new_session(&mut self) -> Value {
        let opened = self.call("session/new", json!({"cwd": native(&self.cwd), "mcpServers": []}));
        self.session = opened["sessionId"].as_str().unwrap_or_else(|| panic!("{opened}")).to_owned();
        opened
    }

    pub fn write(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if !self.session.is_empty() && params["sessionId"].is_null() {
            params["sessionId"] = json!(self.session);
        }
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// The result, or the error.
    pub fn response(&mut self, id: u64) -> Value {
        self.until(|editor| editor.responses.contains_key(&id));
        self.responses.remove(&id).unwrap()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    pub fn begin(&mut self, text: &str) -> u64 {
        self.send("session/prompt", json!({"prompt": [{"type": "text", "text": text}]}))
    }

    #[track_caller]
    pub fn prompt(&mut self, text: &str) {
        let id = self.begin(text);
        assert_eq!(self.response(id), json!({"stopReason": "end_turn"}), "{:#?}", self.heard);
    }

    pub fn cancel(&mut self) {
        self.write(
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}}),
        );
    }

    pub fn until(&mut self, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self) {
            let line = self.messages.recv_timeout(Duration::from_secs(60));
            let line = line.unwrap_or_else(|error| panic!("{error} after {:#?}", self.heard));
            let message: Value = serde_json::from_str(&line).expect("standard output holds only messages");
            match message["method"].as_str() {
                Some(method) => self.hear(method, &message),
                None => {
                    let response = message.get("result").unwrap_or(&message["error"]).clone();
                    self.responses.insert(message["id"].as_u64().unwrap_or(0), response);
                }
            }
        }
    }

    fn hear(&mut self, method: &str, message: &Value) {
        let params = &message["params"];
        self.heard.push(params.clone());
        let path = PathBuf::from(params["path"].as_str().unwrap_or_default());
        let result = match (method, self.buffers.get_mut(&path)) {
            ("fs/read_text_file", Some(buffer)) => Some(json!({"content": buffer})),
            ("fs/write_text_file", Some(buffer)) => {
                *buffer = params["content"].as_str().unwrap().replace("\r\n", "\n");
                std::fs::write(path, buffer).unwrap();
                Some(json!({}))
            }
            ("fs/read_text_file" | "fs/write_text_file", None) => None,
            _ if message["id"].is_null() || self.answers.is_empty() => return,
            _ => Some(self.answers.remove(0)),
        };
        self.write(match result {
            Some(result) => json!({"jsonrpc": "2.0", "id": message["id"], "result": result}),
            None => json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32002, "message": "not open"}}),
        });
    }

    /// This session's updates of one kind.
    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let ours = self.heard.iter().filter(|params| params["sessionId"] == *self.session);
        ours.map(|params| &params["update"]).filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    pub fn permission_requests(&self) -> Vec<&Value> {
        self.heard.iter().filter(|params| params["toolCall"].is_object()).collect()
    }

    /// Closes the connection, and returns the exit code.
    pub fn quit(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
