//! Runs an agent in a private copy: a process of this program that lives there, so that every tool, hook and
//! sandbox works unchanged. This is the parent's end of the line.
//!
//! Invariant: when [`Worker::run`] returns, or we are killed, nothing runs in the copy any more.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdout;
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;

use super::options::Options;
use super::parent::{Down, Ending, Offered, Request, Up};
use super::state::Agent;
use crate::conversation::inbox::{Inbox, Stop};
use crate::conversation::{Bill, Entry, Header, Setup};
use crate::deepseek::ToolSpec;
use crate::extensions::hooks::Variables;
use crate::gate::Grants;
use crate::permissions::Restriction;
use crate::protocol::{Answer, Event, Question, Text, text};
use crate::settings::Settings;
use crate::tools::{Assignment, Context, Output, Tool};
use crate::undo::{Change, Writer};
use crate::workspace::copy::{Held, Purpose};
use crate::workspace::process::{Tree, observing, own_command};
use crate::workspace::tasks::blocking;

pub const FLAG: &str = "--internal-worker";
/// How long an interrupted one may take to say what it spent.
const STOPPING_TIME: Duration = Duration::from_secs(3);

/// The first line that the process reads.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// `None` for an attempt, which goes on with the conversation itself.
    pub assignment: Option<Assignment>,
    pub settings: Arc<Settings>,
    pub options: Options,
    /// How long the run has taken, and may take.
    pub time: Option<(Duration, Duration)>,
    pub header: Header,
    pub setup: Arc<Setup>,
    pub history: Vec<(PathBuf, u64)>,
    pub folder: PathBuf,
    pub grants: Grants,
    pub restrictions: Vec<Restriction>,
    pub variables: Variables,
    pub tools: Vec<Offered>,
    pub declared: Vec<ToolSpec>,
}

impl Job {
    /// From the conversation as it stands now.
    pub fn line(agent: &Agent, assignment: Option<Assignment>) -> Result<String> {
        let spent = agent.budget.used();
        let (grants, max_cost) = (agent.policy.grants(), agent.options.max_cost.map(|most| most - spent));
        let flags =
            agent.checker.as_ref().map_or_else(|| (*agent.options).clone(), |it| it.options.lock().clone());
        let log = agent.log.lock();
        let mut history =
            agent.options.parent.as_ref().map(|parent| parent.history.clone()).unwrap_or_default();
        history.extend(log.path().metadata().ok().map(|file| (log.path().to_owned(), file.len())));
        let options =
            Options { model: Some(agent.model().name.clone()), effort: None, attempts: 1, max_cost, ..flags };
        let job = Self {
            assignment,
            settings: agent.settings.clone(),
            options,
            time: agent.options.time_limit.map(|(began, limit)| (began.elapsed(), limit)),
            header: log.conversation.header.clone(),
            setup: log.conversation.setup.clone(),
            history,
            folder: log.folder.0.clone(),
            grants,
            restrictions: agent.gate.judge.restrictions.all(),
            variables: agent.services.environment.changed_for_all(),
            tools: agent.options.tools.iter().map(|tool| Offered::of(&**tool)).collect(),
            declared: agent.gate.toolbox.late.iter().flat_map(|late| late.declared()).collect(),
        };
        Ok(serde_json::to_string(&job)? + "\n")
    }
}

/// The user's answers, by question and by how often one worker has asked it.
pub type SharedAnswers = Mutex<HashMap<(String, usize), Arc<OnceCell<Answer>>>>;

pub enum News {
    Event(Event),
    Bill(Bill),
}

pub struct Worker<'a> {
    pub agent: &'a Agent,
    pub copy: &'a Held,
    /// Who is said to ask its questions.
    pub name: String,
    /// Workers that share these are answered as one.
    pub answers: &'a SharedAnswers,
    /// Its notes are passed on.
    pub inbox: &'a Inbox,
    /// Cancelling it interrupts the worker.
    pub context: Context,
}

impl Worker<'_> {
    pub async fn run(&self, job: &str, follow: impl FnMut(News) + Send) -> Result<Ending> {
        let mut command = own_command(FLAG)?;
        self.copy.enclose(&mut command, &self.agent.place.cwd)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A process can have only one observer of its writes, and this one starts its own.
        let mut tree =
            observing(None, async { Tree::spawn(command) }).await.context("cannot enter the copy")?;
        let pipes = tree.stdin.take().zip(tree.stdout.take()).zip(tree.stderr.take());
        let ((mut input, output), mut errors) = pipes.context("it has no pipes")?;
        let (down, mut queued) = mpsc::unbounded_channel();
        let write = async {
            input.write_all(job.as_bytes()).await?;
            while let Some(message) = queued.recv().await {
                input.write_all((serde_json::to_string::<Down>(&message)? + "\n").as_bytes()).await?;
            }
            anyhow::Ok(())
        };
        let give_up = async {
            self.context.cancel.cancelled().await;
            let _ = down.send(Down::Interrupt);
            tokio::time::sleep(STOPPING_TIME).await;
        };
        let ending = tokio::select! {
            ending = self.relay(output, &down, follow) => ending,
            () = write.then(|_| std::future::pending()) => Ok(None),
            () = give_up => Ok(None),
        };
        tree.stop();
        tree.gone().await;
        let remove_temp = self.copy.remove_temp();
        blocking(move || {
            remove_temp();
            Ok(())
        })
        .await?;
        let mut said = String::new();
        if let Ok(None) = ending {
            let _ = errors.read_to_string(&mut said).await;
        }
        ending?
            .with_context(|| text!("its process ended unexpectedly. {}", "它的进程意外结束。{}", said.trim()))
    }

    /// `None` if the line ended first.
    async fn relay(
        &self,
        output: ChildStdout,
        down: &mpsc::UnboundedSender<Down>,
        mut follow: impl FnMut(News) + Send,
    ) -> Result<Option<Ending>> {
        let (agent, mut lines) = (self.agent, BufReader::new(output).lines());
        let send = |message| drop(down.send(message));
        let mut rules = agent.policy.changed.subscribe();
        rules.mark_changed();
        let (mut asked, mut open) = (HashMap::<String, usize>::new(), HashMap::new());
        let mut serving = FuturesUnordered::<BoxFuture<Option<Down>>>::new();
        let ended = self.context.cancel.child_token();
        let result = loop {
            let line = tokio::select! {
                biased;
                _ = rules.changed() => {
                    send(Down::Grants(agent.policy.grants()));
                    continue;
                }
                Some(reply) = serving.next() => {
                    reply.into_iter().for_each(send);
                    continue;
                }
                () = self.inbox.wait_for_work() => {
                    self.inbox.clear_wakeup();
                    let _ = self.inbox.deliver_notes(|note| Ok(down.send(Down::Note(note.to_owned()))?));
                    continue;
                }
                line = lines.next_line() => line,
            };
            let Ok(Some(line)) = line else { break Ok(None) };
            match serde_json::from_str(&line) {
                Ok(Up::Event(Event::Asked { id, asker, question })) => {
                    let (key, withdrawn) = (key_of(&question), ended.child_token());
                    let times = *asked.entry(key.clone()).and_modify(|times| *times += 1).or_default();
                    open.insert(id, withdrawn.clone());
                    let answer = self.ask((key, times), asker, question, withdrawn);
                    serving
                        .push(answer.map(move |answer| Some(Down::Answer { id, answer: answer? })).boxed());
                }
                Ok(Up::Event(Event::Withdrawn { id })) => {
                    open.remove(&id).iter().for_each(CancellationToken::cancel)
                }
                Ok(Up::Event(Event::Status(_))) => {}
                Ok(Up::Event(event)) => follow(News::Event(event)),
                Ok(Up::Bill(bill)) => {
                    let purpose =
                        if self.copy.copy.purpose == Purpose::Attempt { "attempt" } else { "subagent" };
                    let logged =
                        agent.append(Entry::Billed(Bill { purpose: purpose.into(), ..bill.clone() }));
                    if let Err(error) = logged {
                        break Err(error);
                    }
                    agent.status.report();
                    follow(News::Bill(bill));
                }
                Ok(Up::Grants(grants)) => {
                    agent.policy.adopt(grants).unwrap_or_else(|error| agent.channel.warn(error))
                }
                Ok(Up::Request { id, request }) => {
                    let reply = move |result: Result<Value>| {
                        Some(Down::Reply { id, result: result.map_err(Text::from) })
                    };
                    serving.push(self.serve(request, ended.clone()).map(reply).boxed());
                }
                Ok(Up::Ended(ending)) => break ending.map(Some).map_err(Into::into),
                Err(error) => break Err(anyhow!(error)),
            }
        };
        // Open questions are withdrawn.
        ended.cancel();
        while serving.next().await.is_some() {}
        result
    }

    async fn ask(
        &self,
        key: (String, usize),
        asker: Option<String>,
        question: Question,
        withdrawn: CancellationToken,
    ) -> Option<Answer> {
        let channel = self.agent.channel.for_subagent("", asker.as_ref().unwrap_or(&self.name));
        let shared = self.answers.lock().entry(key).or_default().clone();
        // If the one that asked for all withdraws, the next asks.
        let ask = || async { channel.ask(question, &withdrawn).await.ok_or(()) };
        tokio::select! {
            biased;
            answer = shared.get_or_try_init(ask) => answer.ok().cloned(),
            () = withdrawn.cancelled() => None,
        }
    }

    async fn serve(&self, request: Request, cancel: CancellationToken) -> Result<Value> {
        let find =
            async |name: &str| cancel.run_until_cancelled(self.find(name)).await.context("interrupted")?;
        Ok(match request {
            Request::Permit => to_value(permit(self.agent, &cancel).await.err())?,
            Request::Find(name) => to_value(find(&name).await?.map(|tool| Offered::of(&*tool)))?,
            Request::Run { name, arguments } => {
                let tool = find(&name).await?.context("the tool is gone")?;
                to_value(self.call(&*tool, arguments, Context { cancel, ..self.context.clone() }).await?)?
            }
        })
    }

    async fn find(&self, name: &str) -> Result<Option<Arc<dyn Tool>>> {
        let embedded = self.agent.options.tools.iter().find(|tool| tool.spec().name == name);
        match (embedded, &self.agent.gate.toolbox.late) {
            (None, Some(late)) => late.find(name).await,
            _ => Ok(embedded.cloned()),
        }
    }

    /// The worker's gate has let it through. It runs among the user's own files, so undo must hear of it here.
    async fn call(&self, tool: &dyn Tool, arguments: Value, context: Context) -> Result<Output> {
        if self.copy.copy.purpose == Purpose::Attempt {
            return tool.run(arguments, &context).await;
        }
        let (undo, turn) = (self.agent.services.undo.clone(), self.agent.log.lock().conversation.last_turn);
        let change =
            Change { turn, label: tool.spec().name.clone(), writer: Writer::External, ..Change::default() };
        let recording = blocking(move || Ok((undo.before(change, Box::new(|_| true))?, undo))).await?;
        let output = tool.run(arguments, &context).await;
        blocking(move || recording.1.after(recording.0)).await?;
        output
    }
}

/// Fails once the whole run has cost its limit, of which a process in a copy sees only a part.
pub async fn permit(agent: &Agent, cancel: &CancellationToken) -> Result<(), Stop> {
    match &agent.options.parent {
        Some(parent) => parent.permit(cancel).await,
        None => agent.budget.check(),
    }
}

/// What makes two questions the same. A host is one question whichever command wants it.
fn key_of(question: &Question) -> String {
    match question {
        Question::Approval { call, parts, diff, .. } => {
            let mut arguments = call.arguments.clone();
            arguments.as_object_mut().map(|object| object.shift_remove("description"));
            format!("{} {arguments} {parts:?} {diff:?}", call.name)
        }
        Question::Choice { title, options, .. } => format!("{title} {options:?}"),
    }
}
