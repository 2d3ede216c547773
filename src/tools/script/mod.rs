//! JavaScript that calls tools and subagents: `js_eval`, and workflows that can resume.

mod journal;
mod js_eval;
mod machine;
mod steps;
mod workflow;

use anyhow::{Context as _, Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use self::journal::Journal;
pub use self::journal::{RunSummary, runs};
pub use self::js_eval::JsEval;
use self::machine::{Input, Machine, Request};
pub use self::steps::Callable;
pub use self::workflow::{NO_WORKFLOWS, Workflow, workflows};
use super::Context;

const MOST_PRINTED: usize = 20_000;

/// How one script is run.
struct Driver<'a> {
    machine: &'a Machine,
    callable: &'a Callable,
    journal: Option<&'a Journal>,
    most_steps: usize,
}

struct Ended {
    printed: String,
    /// The script's value, or what it threw.
    ending: Result<String, String>,
}

impl Driver<'_> {
    /// Returns only when every call that the script began has its result. After an error, drop the machine.
    async fn run(&self, source: String, context: &Context) -> Result<Ended> {
        let context = &Context { cancel: context.cancel.child_token(), ..context.clone() };
        let in_order = &tokio::sync::Mutex::new(());
        let mut running = FuturesUnordered::new();
        let (mut input, mut steps) = (Input::Start(source), 0);
        let (mut printed, mut ending) = (String::new(), None);
        let driven = async {
            loop {
                let news = context
                    .cancel
                    .run_until_cancelled(self.machine.run(input))
                    .await
                    .context("the script was interrupted")??;
                if !news.printed.is_empty() && printed.len() < MOST_PRINTED {
                    context.host.progress(&context.call_id, &news.printed);
                    printed += &news.printed;
                }
                ending = ending.take().or(news.ending);
                steps += news.requests.len();
                ensure!(steps <= self.most_steps, "the script made over {} calls", self.most_steps);
                for Request { id, action } in news.requests {
                    let slot = self.journal.map(|journal| journal.slot(&action));
                    running.push(async move {
                        if let Some(value) = slot.as_ref().and_then(|slot| slot.recorded()) {
                            return (id, Ok(value));
                        }
                        let _turn = if action.may_overlap() { None } else { Some(in_order.lock().await) };
                        let result = action.take(self.callable, context).await;
                        (
                            id,
                            result.and_then(|value| {
                                slot.map_or(Ok(()), |slot| slot.record(&value)).map(|()| value)
                            }),
                        )
                    });
                }
                let Some((id, result)) = running.next().await else { return Ok(()) };
                input = Input::Settle { id, result: result.map_err(|error| format!("{error:#}")) };
            }
        };
        let driven = driven.await;
        context.cancel.cancel();
        while running.next().await.is_some() {}
        driven?;
        Ok(Ended {
            printed,
            ending: ending
                .unwrap_or_else(|| Err("the script waits for a promise that nothing will settle".into())),
        })
    }
}
