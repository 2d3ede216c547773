//! The tools of one agent, and the way from what the model wrote to one of them.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use async_trait::async_trait;
use serde_json::{Map, Value};

use super::repair::{self, Repairs};
use super::{Tool, spec};
use crate::deepseek::ToolSpec;

const USE_TOOL: &str = "use_tool";

/// Tools that arrive after the conversation has begun, such as an MCP server's.
#[async_trait]
pub trait LateTools: Send + Sync {
    /// Those known from an earlier run, while they are few enough to declare.
    fn declared(&self) -> Vec<ToolSpec>;

    /// Waits for a server that is still starting. An error says why a known tool is unavailable.
    async fn find(&self, name: &str) -> Result<Option<Arc<dyn Tool>>>;
}

#[derive(Clone, Default)]
pub struct Toolbox {
    pub tools: Vec<Arc<dyn Tool>>,
    pub late: Option<Arc<dyn LateTools>>,
}

/// A call that is ready to be judged.
pub struct Resolved {
    pub tool: Arc<dyn Tool>,
    pub arguments: Value,
    pub repairs: Repairs,
}

impl Toolbox {
    /// The specs of the tools with these names, in that order.
    pub fn specs(&self, names: &[&str]) -> Vec<ToolSpec> {
        let spec_of = |name: &&str| match *name {
            USE_TOOL => Some(spec!("use_tool")),
            name => self.get(name).map(|tool| tool.spec()),
        };
        names.iter().filter_map(spec_of).cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.tools.iter().find(|tool| tool.spec().name == name)
    }

    /// Repairs and checks a call. The error is written for the model.
    pub async fn resolve(&self, name: &str, written: &str) -> Result<Resolved> {
        let mut repairs = Repairs::new();
        let mut value = repair::parse(written, &mut repairs)?;
        let indirect = repair::canonical_name(name) == repair::fold(USE_TOOL);
        let mut name = name.to_owned();
        if indirect {
            (name, value) = target_of(value, &mut repairs)?;
        }
        // The schema decides what is a wrapper, but for some tools the arguments decide the schema.
        let known = self.find(&name).await?;
        let schema = known.as_ref().map_or(&Value::Null, |tool| &tool.spec().parameters);
        let mut arguments = repair::unwrap(value, schema, &mut repairs)?;
        let ours = !known.as_ref().is_some_and(|tool| tool.is_foreign());
        let meant = if ours { repair::translate(&name, &mut arguments) } else { &name };
        let tool = match known {
            Some(tool) => tool,
            None => self.find(meant).await?.with_context(|| self.unknown(&name))?,
        };
        let spec = tool.spec();
        repairs.extend((spec.name != name).then_some("tool alias"));
        let arguments = repair::conform(arguments, &spec.parameters, written, ours, &mut repairs);
        let arguments = arguments.map_err(|error| match indirect {
            true => anyhow!("{error}\n{}: {}\nSchema: {}", spec.name, spec.description, spec.parameters),
            false => anyhow!("invalid call to {}: {error}", spec.name),
        })?;
        Ok(Resolved { tool, arguments, repairs })
    }

    async fn find(&self, name: &str) -> Result<Option<Arc<dyn Tool>>> {
        let canonical = repair::canonical_name(name);
        let alias = || self.tools.iter().find(|tool| repair::fold(&tool.spec().name) == canonical);
        match (self.get(name).or_else(alias), &self.late) {
            (Some(tool), _) => Ok(Some(tool.clone())),
            (None, Some(late)) => late.find(name).await,
            (None, None) => Ok(None),
        }
    }

    fn unknown(&self, name: &str) -> String {
        let names: Vec<&str> = self.tools.iter().map(|tool| tool.spec().name.as_str()).collect();
        format!("no tool named \"{name}\" is available here; use one of {}", names.join(", "))
    }
}

/// Splits `use_tool`'s arguments into the target's name and its arguments, which may stand at top level.
fn target_of(value: Value, repairs: &mut Repairs) -> Result<(String, Value)> {
    let mut outer = repair::unwrap(value, &spec!("use_tool").parameters, repairs)?;
    let take_name = |object: &mut Map<String, Value>| {
        ["tool_name", "tool", "name"].iter().find_map(|key| object.shift_remove(*key))
    };
    let name = match take_name(&mut outer) {
        Some(name) => Some(name),
        None => {
            outer = repair::unwrap(Value::Object(outer), &Value::Null, repairs)?;
            take_name(&mut outer)
        }
    };
    let Some(Value::String(name)) = name else { bail!("missing \"name\": the tool to call") };
    if let Some(inner) = outer.shift_remove("arguments").filter(|inner| inner != "") {
        let declared = serde_json::json!({ "properties": { "arguments": {}, "args": {}, "input": {}, "parameters": {}, "params": {} } });
        outer.extend(repair::unwrap(inner, &declared, repairs)?);
    }
    Ok((name, Value::Object(outer)))
}
