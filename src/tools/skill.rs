//! `skill`: loads a skill's instructions.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::Value;

use super::{Context, Detail, Intent, Kind, Output, Tool, spec};
use crate::deepseek::ToolSpec;
use crate::extensions::skills::Skills;

pub fn tool(skills: Arc<Skills>) -> Arc<dyn Tool> {
    Arc::new(LoadSkill(skills))
}

struct LoadSkill(Arc<Skills>);

fn name(arguments: &Value) -> String {
    arguments["name"].as_str().unwrap_or_default().to_owned()
}

#[async_trait]
impl Tool for LoadSkill {
    fn spec(&self) -> &ToolSpec {
        spec!("skill")
    }

    fn intent(&self, arguments: &Value) -> Result<Intent> {
        Ok(Intent::inert(Kind::Other, name(arguments)))
    }

    async fn run(&self, arguments: Value, _: &Context) -> Result<Output> {
        let (skills, name) = (self.0.clone(), name(&arguments));
        let skill = skills.find(&name)?;
        ensure!(
            !skill.manual,
            "only the user can start this skill; suggest /{} if it would help",
            skill.name
        );
        let text = tokio::task::spawn_blocking(move || skills.load(&name, "")).await??;
        Ok(Output::text(text).with(Detail::Summary("loaded".to_owned())))
    }
}
