//! The routes beside chat: models, balance, search and files.

use std::collections::BTreeMap;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::{Reply, Visit};

#[derive(Default)]
pub struct Account {
    /// Each id's description and bytes.
    pub files: BTreeMap<String, (Value, Vec<u8>)>,
    uploads: usize,
}

impl Account {
    pub fn answer(&mut self, visit: &Visit) -> Reply {
        let route = visit.path.trim_start_matches("/v1");
        match (visit.method.as_str(), route) {
            ("GET", "/models") => {
                Reply::json(json!({"data": [{"id": "deepseek-flash"}, {"id": "deepseek-v4-pro"}]}))
            }
            ("GET", "/user/balance") => Reply::json(json!({
                "is_available": true,
                "balance_infos": [{"currency": "USD", "total_balance": "42.50"}],
            })),
            ("POST", "/tools/search") => search(&serde_json::from_slice(&visit.body).unwrap_or_default()),
            ("POST", "/files") => self.upload(visit).unwrap_or_else(|| Reply::error(400, "a bad form")),
            ("GET", "/files") => {
                Reply::json(json!({"data": self.files.values().map(|(file, _)| file).collect::<Vec<_>>()}))
            }
            ("DELETE", _) if self.files.remove(route.trim_start_matches("/files/")).is_some() => {
                Reply::json(json!({"deleted": true}))
            }
            _ => Reply::packets([""; 0]).status(404),
        }
    }

    fn upload(&mut self, visit: &Visit) -> Option<Reply> {
        // Latin-1 gives each byte a character, so the form can be searched as text.
        let form: String = visit.body.iter().map(|byte| char::from(*byte)).collect();
        let boundary = format!("\r\n--{}", visit.headers.get("content-type")?.split_once("boundary=")?.1);
        let field = |name: &str| {
            form.split_once(&format!(" name=\"{name}\""))?.1.split_once(&boundary)?.0.split_once("\r\n\r\n")
        };
        field("purpose").filter(|(_, purpose)| *purpose == "user_data")?;
        let (headers, content) = field("file")?;
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
        let lifetime = field("expires_after[seconds]").and_then(|(_, seconds)| seconds.parse::<u64>().ok());
        self.uploads += 1;
        let id = format!("file-api-{}", self.uploads);
        let file = json!({
            "id": id,
            "filename": headers.split('"').nth(1)?,
            "created_at": now,
            "expires_at": lifetime.map(|seconds| now + seconds),
        });
        self.files.insert(id, (file.clone(), content.chars().map(|c| c as u8).collect()));
        Some(Reply::json(file))
    }

    /// The validator knows no file ids, so it is given their pictures. Fails with an id that is unknown.
    pub fn inline_files(&self, request: &mut Value) -> Result<(), String> {
        let messages = request.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
        for part in messages.filter_map(|message| message.get_mut("content")?.as_array_mut()).flatten() {
            if let Some(id) = part["file_id"].as_str() {
                let (_, bytes) =
                    self.files.get(id).ok_or_else(|| format!("file {id} does not exist or has expired"))?;
                let url = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(bytes));
                *part = json!({"type": "image_url", "image_url": {"url": url}});
            }
        }
        Ok(())
    }
}

fn search(request: &Value) -> Reply {
    match request["query"].as_str().filter(|query| (1..=128).contains(&query.chars().count())) {
        Some(query) => Reply::json(json!({"results": [{
            "title": format!("About {query}"),
            "url": "https://example.com/1",
            "snippet": "A snippet.",
            "summary": format!("A summary about {query}."),
            "date": null,
        }]})),
        None => Reply::error(400, "query must have 1 to 128 characters"),
    }
}
