//! What a program that embeds the engine would otherwise write for itself.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use serde_json::Value;

use crate::deepseek::ToolSpec;
use crate::settings::{Dirs, Settings, Trust};
use crate::tools::{Context, Output, Tool};

/// The settings that `deepcode` would use in this folder. The project's own files count only as far as
/// the user has trusted them.
pub fn load_settings(folder: impl AsRef<Path>) -> Result<Settings> {
    Settings::load(Dirs::find(Some(folder.as_ref()))?, None, Trust::default())
}

/// Makes a function a tool, for [`Options::tools`](crate::Options::tools).
///
/// `parameters` is the JSON Schema of an object; arguments are repaired and checked against it before `run`
/// sees them. The model reads the text that `run` returns, or its error. A call needs approval unless a rule
/// or the mode allows it. On an interrupt the future is dropped.
pub fn tool<F>(
    name: &str,
    description: &str,
    parameters: Value,
    run: impl Fn(Value) -> F + Send + Sync + 'static,
) -> Arc<dyn Tool>
where
    F: Future<Output = Result<String>> + Send + 'static,
{
    Arc::new(Function {
        spec: ToolSpec { name: name.into(), description: description.into(), parameters },
        run,
    })
}

struct Function<R> {
    spec: ToolSpec,
    run: R,
}

#[async_trait]
impl<R, F> Tool for Function<R>
where
    R: Fn(Value) -> F + Send + Sync,
    F: Future<Output = Result<String>> + Send,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_foreign(&self) -> bool {
        true
    }

    async fn run(&self, arguments: Value, context: &Context) -> Result<Output> {
        let ran = context.cancel.run_until_cancelled((self.run)(arguments)).await;
        ran.context("the user interrupted this call")?.map(Output::text)
    }
}
