//! One server's life: it starts in the background, and again when it is needed after it has ended.
//!
//! Invariant: a call is sent once. If the server ends meanwhile, the call fails.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::client::{Connector, Line, Login, Session};
use super::{Catalog, Definition, Reply};
use crate::extensions::text::{clip, one_line};
use crate::settings::{Dirs, Settings};

/// Tells the user that a server failed.
pub type Warn = Arc<dyn Fn(String) + Send + Sync>;

pub struct Server {
    inner: Arc<Inner>,
    remembered: Option<Arc<Catalog>>,
    task: Mutex<Option<(DropGuard, JoinHandle<()>)>>,
}

/// What the server shares with the task that runs it.
struct Inner {
    connector: Connector,
    state: watch::Sender<State>,
    catalog: Mutex<Option<Arc<Catalog>>>,
    catalog_file: PathBuf,
    dirs: Dirs,
    warn: Warn,
}

#[derive(Clone)]
enum State {
    Idle,
    Starting,
    Ready(Line),
    Failed(String),
}

/// A server as `/mcp` and the commands show it.
#[derive(Debug, Serialize)]
pub struct Status {
    pub name: String,
    /// Its program or host.
    pub target: String,
    pub source: String,
    /// `idle`, `starting`, `ready` or `failed`.
    pub state: &'static str,
    /// What went wrong, and what to do.
    pub failure: Option<String>,
    pub tools: Vec<String>,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} ({}, from {})", self.name, self.state, self.target, self.source)?;
        match &self.failure {
            Some(failure) => write!(f, "\n  {failure}"),
            None if self.tools.is_empty() => Ok(()),
            None => write!(f, "\n  {}", self.tools.join(", ")),
        }
    }
}

impl Server {
    pub(super) fn new(definition: Definition, settings: &Settings, warn: Warn) -> Self {
        let dirs = settings.dirs.clone();
        let place = json!([definition.name, definition.source, definition.cwd.to_string_lossy()]).to_string();
        let catalog_file =
            dirs.store.join(format!("mcp/tools/{:.32}.json", blake3::hash(place.as_bytes()).to_hex()));
        let remembered = Catalog::read(&catalog_file, &definition).map(Arc::new);
        let inner = Inner {
            connector: Connector::new(definition, settings),
            state: watch::Sender::new(State::Idle),
            catalog: Mutex::new(remembered.clone()),
            catalog_file,
            dirs,
            warn,
        };
        Self { inner: Arc::new(inner), remembered, task: Mutex::default() }
    }

    pub fn definition(&self) -> &Definition {
        &self.inner.connector.definition
    }

    pub fn name(&self) -> &str {
        &self.definition().name
    }

    /// What an earlier run saw. It does not change during this one.
    pub(super) fn remembered(&self) -> Option<&Catalog> {
        self.remembered.as_deref()
    }

    /// The latest that is known, from this run or an earlier one.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.inner.catalog.lock().clone()
    }

    pub fn failure(&self) -> Option<String> {
        if let State::Failed(reason) = &*self.inner.state.borrow() { Some(reason.clone()) } else { None }
    }

    pub fn status(&self) -> Status {
        let (definition, catalog) = (self.definition(), self.catalog());
        let state = match *self.inner.state.borrow() {
            State::Idle => "idle",
            State::Starting => "starting",
            State::Ready(_) => "ready",
            State::Failed(_) => "failed",
        };
        Status {
            name: definition.name.clone(),
            target: definition.transport.summary(),
            source: definition.source.clone(),
            state,
            failure: self.failure(),
            tools: catalog.iter().flat_map(|catalog| &catalog.tools).map(|tool| tool.name.clone()).collect(),
        }
    }

    /// Does nothing if it runs, or failed to start.
    pub(super) fn start(&self) {
        let mut task = self.task.lock();
        if matches!(*self.inner.state.borrow(), State::Idle) {
            let stop = CancellationToken::new();
            self.inner.state.send_replace(State::Starting);
            *task = Some((stop.clone().drop_guard(), tokio::spawn(self.inner.clone().run(stop))));
        }
    }

    pub(super) async fn stop(&self) {
        let task = self.task.lock().take();
        self.inner.state.send_replace(State::Failed("it was stopped".into()));
        if let Some((stop, task)) = task {
            drop(stop);
            let _ = task.await;
        }
    }

    pub async fn reconnect(&self) -> Result<Arc<Catalog>> {
        let _ = tokio::time::timeout(super::CLOSING_TIME, self.stop()).await;
        self.inner.state.send_replace(State::Idle);
        self.ready().await
    }

    /// Starts it if need be, and waits for its tools.
    pub async fn ready(&self) -> Result<Arc<Catalog>> {
        self.line().await?;
        self.catalog().context("the server has listed no tools")
    }

    async fn line(&self) -> Result<Line> {
        self.start();
        let mut states = self.inner.state.subscribe();
        let state = states.wait_for(|state| !matches!(state, State::Starting)).await?.clone();
        match state {
            State::Ready(line) => Ok(line),
            State::Failed(reason) => bail!("the MCP server {} is unavailable: {reason}", self.name()),
            _ => bail!("the MCP server {} ended as soon as it had started", self.name()),
        }
    }

    /// Dropping the future tells the server to cancel.
    pub async fn call(&self, own_name: &str, arguments: Value) -> Result<Reply> {
        let (line, name) = (self.line().await?, self.name());
        if !self.catalog().is_some_and(|catalog| catalog.tools.iter().any(|tool| tool.own_name == own_name)) {
            bail!("the MCP server {name} no longer has this tool");
        }
        let result = line.call(own_name, arguments, self.definition().call_timeout).await;
        let result = result
            .map_err(|error| anyhow!("the MCP server {name}: {}", self.inner.connector.explain(&error)))?;
        Ok(spawn_blocking(move || Reply::of(&result)).await?)
    }

    /// Connects first, since the refusal says where to log in.
    pub async fn begin_login(&self) -> Result<Login> {
        let _ = self.ready().await;
        self.inner.connector.begin_login().await
    }

    /// Returns whether there was a login to forget.
    pub fn log_out(&self) -> Result<bool> {
        self.inner.connector.log_out()
    }
}

impl Inner {
    async fn run(self: Arc<Self>, stop: CancellationToken) {
        let Definition { name, start_timeout, .. } = &self.connector.definition;
        let opening = async {
            let session = self.connector.connect(&stop).await?;
            self.list(&session.line).await?;
            anyhow::Ok(session)
        };
        let opened = stop.run_until_cancelled(tokio::time::timeout(*start_timeout, opening)).await;
        let late =
            || anyhow!("it did not start within {start_timeout:?}; MCP_TIMEOUT sets this, in milliseconds");
        let (error, has_run) = match opened.map(|opened| opened.unwrap_or_else(|_| Err(late()))) {
            Some(Ok(session)) if !stop.is_cancelled() => (self.serve(session).await, true),
            Some(Err(error)) => (error, false),
            _ => return,
        };
        if has_run && !stop.is_cancelled() {
            self.state.send_replace(State::Idle);
        }
        let reason = self.connector.explain(&error) + &self.connector.last_words().await;
        let reason = clip(&one_line(&reason), 800);
        if has_run && !stop.is_cancelled() {
            (self.warn)(format!("the MCP server {name} will start again when it is needed: {reason}"));
        } else if !stop.is_cancelled() {
            (self.warn)(format!("the MCP server {name} is unavailable: {reason}"));
            self.state.send_replace(State::Failed(reason));
        }
    }

    /// Returns why it ended.
    async fn serve(self: &Arc<Self>, session: Session) -> anyhow::Error {
        let Session { line, tools_changed, ended } = session;
        self.state.send_replace(State::Ready(line.clone()));
        let follow = async {
            loop {
                tools_changed.notified().await;
                if let Err(error) = self.list(&line).await {
                    tracing::debug!(%error, "the changed MCP tools could not be listed");
                }
            }
        };
        tokio::select! { reason = ended => reason, () = follow => anyhow!("it ended") }
    }

    async fn list(self: &Arc<Self>, line: &Line) -> Result<()> {
        let listed = line.tools(self.connector.definition.start_timeout).await?;
        let (this, instructions) = (self.clone(), line.instructions());
        let catalog = spawn_blocking(move || {
            let catalog = Catalog::new(&this.connector.definition, &instructions, &listed)?;
            if let Err(error) = this.dirs.create_store().and_then(|()| catalog.save(&this.catalog_file)) {
                tracing::debug!(%error, "the MCP tools could not be remembered");
            }
            anyhow::Ok(catalog)
        });
        let catalog = catalog.await??;
        *self.catalog.lock() = Some(Arc::new(catalog));
        Ok(())
    }
}
