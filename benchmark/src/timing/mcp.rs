//! An MCP server on standard input and output, with any number of tools that answer at once.

use anyhow::Result;
use serde_json::{Value, json};

/// The entry of `mcpServers` that starts one.
pub fn definition(tools: usize) -> Result<Value> {
    Ok(json!({"command": std::env::current_exe()?, "args": ["mcp-server", tools.to_string()]}))
}

pub fn serve(tools: usize) -> Result<()> {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let (kind, body) = match request["method"].as_str() {
            Some("initialize") => (
                "result",
                json!({
                    "protocolVersion": request["params"]["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "records", "version": "1"},
                }),
            ),
            Some("tools/list") => ("result", json!({"tools": (0..tools).map(tool).collect::<Vec<_>>()})),
            Some("tools/call") => ("result", json!({"content": [{"type": "text", "text": "record found"}]})),
            _ => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": id, kind: body}));
    }
    Ok(())
}

fn tool(number: usize) -> Value {
    json!({
        "name": format!("find_{number}"),
        "description": format!("Finds a record of kind {number} by its key, and gives its fields and history."),
        "inputSchema": {
            "type": "object",
            "properties": {"key": {"type": "string"}, "limit": {"type": "integer"}},
            "required": ["key"],
        },
    })
}
