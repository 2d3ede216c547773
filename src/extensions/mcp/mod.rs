//! MCP servers: their definitions, their connections and what they offer. Only `client` speaks the protocol.
//!
//! Invariant: no server delays a prompt, and what a conversation declares never depends on timing.

mod catalog;
mod client;
mod config;
mod content;
mod definition;
mod edit;
mod elicitation;
mod entry;
mod env_file;
mod field;
mod names;
mod prompts;
mod resources;
mod restrictions;
mod schema;
mod server;
mod user;
mod values;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};

pub use self::catalog::{Catalog, RemoteTool};
pub use self::config::{Sources, files};
pub use self::content::Reply;
pub use self::definition::Definition;
pub use self::edit::{Scope, add, remove};
pub use self::server::{Server, Status};
pub use self::user::{Answer, Question, User};
use crate::deepseek::{ToolSpec, estimate_text};
use crate::protocol::error::{Context, Result};
use crate::protocol::{McpMenu, Text, text};
use crate::settings::{Settings, persist};

/// Every declared tool is paid for in every request. The rest are reached through `use_tool`.
const MOST_DECLARED: usize = 24;
const MOST_DECLARED_TOKENS: u64 = 4_000;
/// Starting a runtime such as Node would compete with our own first frame or request.
const HEAD_START: Duration = Duration::from_millis(50);
const CLOSING_TIME: Duration = client::EXIT_TIME.saturating_add(Duration::from_millis(100));

/// The servers of one run, in the order of their names. They stop when this is dropped.
#[derive(Default)]
pub struct Servers {
    servers: Vec<Arc<Server>>,
    /// The files and entries that could not be used, and why.
    pub faults: Vec<Text>,
    /// A line for each server that is switched off.
    pub disabled: Vec<Text>,
}

impl Servers {
    /// Starts nothing. A server of `previous` whose definition is unchanged is kept as it runs.
    pub fn load(
        settings: &Settings,
        sources: &Sources,
        user: Arc<dyn User>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let config::Found { definitions, faults, disabled } = config::load(settings, sources)?;
        let server = |definition: Definition| {
            let mut before = previous.into_iter().flat_map(|previous| &previous.servers);
            let kept = before.find(|old| *old.definition() == definition && old.failure().is_none());
            kept.cloned().unwrap_or_else(|| Arc::new(Server::new(definition, settings, user.clone())))
        };
        Ok(Self { servers: definitions.into_iter().map(server).collect(), faults, disabled })
    }

    /// For a command that reports failures itself.
    pub fn load_quietly(settings: &Settings, sources: &Sources) -> Result<Self> {
        Self::load(settings, sources, Arc::new(user::AbsentUser), None)
    }

    pub fn start_in_background(&self) {
        for server in self.servers.iter().map(Arc::downgrade) {
            tokio::spawn(async move {
                tokio::time::sleep(HEAD_START).await;
                server.upgrade().inspect(|server| server.start());
            });
        }
    }

    /// Starts every server, and waits until each is ready or has failed.
    pub async fn wait(&self) {
        join_all(self.servers.iter().map(|server| server.ready())).await;
    }

    /// Like [`wait`](Self::wait), and also has their prompts listed.
    pub async fn check(&self) -> Vec<Status> {
        join_all(self.servers.iter().map(|server| server.prompts())).await;
        self.servers.iter().map(|server| server.status()).collect()
    }

    /// Has the servers list their prompts and resources from now on, and calls `show` with each change.
    pub fn watch_menu(self: &Arc<Self>, show: impl Fn(McpMenu) + Send + 'static) {
        let mut menus = Vec::from_iter(self.servers.iter().map(|server| server.menu().subscribe()));
        let (this, mut shown) = (Arc::downgrade(self), self.menu());
        tokio::spawn(async move {
            while !menus.is_empty()
                && select_all(menus.iter_mut().map(|menu| Box::pin(menu.changed()))).await.0.is_ok()
                && let Some(menu) = this.upgrade().map(|this| this.menu())
            {
                if menu != shown {
                    shown.clone_from(&menu);
                    show(menu);
                }
            }
        });
    }

    pub fn menu(&self) -> McpMenu {
        let mut all = McpMenu::default();
        for server in &self.servers {
            let (menu, label) = (server.menu().borrow(), &server.definition().label);
            all.prompts.extend(menu.prompts.iter().map(|prompt| (prompt.name.clone(), prompt.summary())));
            if server.reader().is_some() {
                let mentions =
                    menu.resources.iter().map(|it| (format!("{label}:{}", it.uri), it.description.clone()));
                all.resources.extend(mentions);
            }
        }
        all
    }

    /// The server whose tool or prompt `name` would be.
    pub fn owner(&self, name: &str) -> Option<&Arc<Server>> {
        self.servers.iter().find(|server| name.starts_with(&server.definition().prefix()))
    }

    pub fn all(&self) -> &[Arc<Server>] {
        &self.servers
    }

    pub fn named(&self, name: &str) -> Result<&Arc<Server>> {
        let exact = self.servers.iter().find(|server| server.name() == name);
        let loose =
            || self.servers.iter().find(|server| server.definition().label.eq_ignore_ascii_case(name));
        exact.or_else(loose).with_context(|| {
            let names: Vec<&str> = self.servers.iter().map(|server| server.name()).collect();
            match &names[..] {
                [] => text!("no MCP server is configured", "未配置 MCP 服务器"),
                names => text!(
                    "no MCP server is called {name}; use {}",
                    "没有名为 {name} 的 MCP 服务器；可用的有 {}",
                    names.join(", ")
                ),
            }
        })
    }

    /// The tools of each server, as an earlier run saw them, for as long as whole servers fit.
    pub fn declared(&self) -> Vec<ToolSpec> {
        let (mut specs, mut tokens) = (Vec::new(), 0);
        for catalog in self.servers.iter().filter_map(|server| server.remembered()) {
            let tools: Vec<_> = catalog.tools.iter().filter(|tool| tool.declarable).collect();
            if specs.len() + tools.len() > MOST_DECLARED {
                continue;
            }
            let size =
                |tool: &&RemoteTool| estimate_text(&tool.description) + estimate_text(tool.schema.get());
            let more: u64 = tools.iter().map(size).sum();
            if tokens + more <= MOST_DECLARED_TOKENS {
                tokens += more;
                specs.extend(tools.iter().map(|tool| tool.spec()));
            }
        }
        specs
    }

    /// Gives each server a moment to end its session.
    pub async fn close(&self) {
        let stopping = join_all(self.servers.iter().map(|server| server.stop()));
        let _ = tokio::time::timeout(CLOSING_TIME, stopping).await;
    }
}

/// Atomically, and readable by the user alone.
fn save_private(path: &std::path::Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut fresh = tempfile::NamedTempFile::new_in(folder)?;
    std::io::Write::write_all(&mut fresh, bytes)?;
    persist(fresh.into_temp_path(), path)
}
