//! One command's traffic: what it was allowed, what it was refused, and what it serves.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::address::{LOOKUP_TIME, may_resolve_to};
use super::dial::Route;
use super::{Destination, Permits, Ruling};

/// Behind a proxy there is often no name server, and the proxy finds the host anyway.
const LOOKUP_TIME_BEHIND_PROXY: Duration = Duration::from_secs(1);
const MOST_NOTES: usize = 20;
const MOST_ANNOUNCED: usize = 5;
const NO_DNS: &str = "[the sandbox refused a DNS query: only programs that use HTTPS_PROXY reach hosts by name. \
                      For another, such as ssh, retry with unsandboxed: true, which asks the user]";

tokio::task_local! {
    static CURRENT: Arc<Traffic>;
}

/// The default is allowed nothing.
#[derive(Default)]
pub struct Traffic {
    permits: Option<Arc<dyn Permits>>,
    state: Mutex<State>,
    ended: CancellationToken,
}

#[derive(Default)]
struct State {
    /// An answer holds for the whole command.
    answers: HashMap<Destination, Shared<BoxFuture<'static, Result<(), String>>>>,
    notes: Vec<String>,
    notes_taken: usize,
    tried_dns: bool,
    servers: Vec<Server>,
    announced: BTreeSet<u16>,
}

/// A port that the command listens on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Server {
    pub port: u16,
    /// False if the user's own port of that number could not be had.
    pub is_reachable: bool,
}

impl Server {
    pub fn url(self) -> String {
        format!("http://localhost:{}", self.port)
    }
}

pub(super) enum Failure {
    Refused(String),
    Unreachable(anyhow::Error),
}

impl Traffic {
    /// Gives `work`, and the command that it starts, a traffic of its own.
    pub async fn scope<T>(permits: Arc<dyn Permits>, work: impl Future<Output = T>) -> T {
        CURRENT.scope(Arc::new(Self { permits: Some(permits), ..Self::default() }), work).await
    }

    pub fn current() -> Arc<Self> {
        CURRENT.try_with(Arc::clone).unwrap_or_default()
    }

    pub fn permits(&self) -> Option<&dyn Permits> {
        self.permits.as_deref()
    }

    /// The command is gone: withdraws its questions, and closes its ports.
    pub fn end(&self) {
        self.ended.cancel();
    }

    /// Lines for the model, each given once. Programs look names up for many reasons, so a refused query
    /// is told only if the command `has_failed`.
    pub fn take_notes(&self, has_failed: bool) -> Vec<String> {
        let state = &mut *self.state.lock();
        let mut notes = state.notes[state.notes_taken..].to_vec();
        state.notes_taken = state.notes.len();
        let open = state.answers.iter().filter(|(_, answer)| answer.peek().is_none()).take(MOST_NOTES);
        notes
            .extend(open.map(|(to, _)| format!("[the user has not yet answered whether it may reach {to}]")));
        notes.extend((has_failed && std::mem::take(&mut state.tried_dns)).then(|| NO_DNS.to_owned()));
        notes
    }

    /// Whether the user has a question of this command's to answer.
    pub fn is_asking(&self) -> bool {
        self.state.lock().answers.values().any(|answer| answer.peek().is_none())
    }

    /// Those that the user can reach.
    pub fn ports(&self) -> BTreeSet<u16> {
        self.state.lock().servers.iter().filter(|it| it.is_reachable).map(|it| it.port).collect()
    }

    /// Runs `work` for as long as the command lives.
    pub(super) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        let ended = self.ended.clone();
        tokio::spawn(async move { drop(ended.run_until_cancelled(work).await) });
    }

    pub(super) fn note(&self, note: String) {
        let notes = &mut self.state.lock().notes;
        match notes.len() {
            _ if notes.contains(&note) => {}
            ..MOST_NOTES => notes.push(note),
            MOST_NOTES => notes.push("[more connections failed, which are not listed]".to_owned()),
            _ => {}
        }
    }

    /// Has the name permitted, and then each address that it leads to.
    pub(super) async fn route(&self, to: &Destination, is_tunnel: bool) -> Result<Route, Failure> {
        self.permit(to, None).await?;
        let permits = self.permits().filter(|_| !to.is_loopback());
        let upstream =
            permits.map_or(Ok(None), |it| it.upstream(to, is_tunnel)).map_err(Failure::Unreachable)?;
        let addresses =
            to.look_up(if upstream.is_some() { LOOKUP_TIME_BEHIND_PROXY } else { LOOKUP_TIME }).await;
        for address in &addresses {
            self.permit_address(*address, to).await?;
        }
        Ok(Route { addresses, upstream })
    }

    /// Whoever allowed a public name did not mean a private address.
    async fn permit_address(&self, address: SocketAddr, name: &Destination) -> Result<(), Failure> {
        let to = Destination::from(address);
        let is_covered = name.is_private() || may_resolve_to(address.ip());
        if is_covered && self.permits().is_some_and(|it| it.forbids(&to).is_none()) {
            return Ok(());
        }
        self.permit(&to, Some(name)).await
    }

    pub(super) fn rule(&self, to: &Destination) -> Ruling {
        self.permits().map_or_else(|| Ruling::Deny("it has no network".to_owned()), |it| it.rule(to))
    }

    async fn permit(&self, to: &Destination, via: Option<&Destination>) -> Result<(), Failure> {
        let answer = match (self.rule(to), &self.permits) {
            (Ruling::Allow, _) => Ok(()),
            (Ruling::Deny(reason), _) => Err(reason),
            (Ruling::Ask, permits) => {
                let ask = || {
                    let (permits, ended) = (permits.clone(), self.ended.clone());
                    let (to, via) = (to.clone(), via.cloned());
                    let asking = async move { permits.ok_or("")?.ask(&to, via.as_ref(), &ended).await };
                    let asking = asking.boxed().shared();
                    // The question stays when the program gives up and tries again.
                    tokio::spawn(asking.clone());
                    asking
                };
                let answer = self.state.lock().answers.entry(to.clone()).or_insert_with(ask).clone();
                answer.await
            }
        };
        answer.map_err(|reason| {
            let via = via.map(|name| format!(", where {} leads", name.host)).unwrap_or_default();
            let refusal = format!("the sandbox refused {to}{via}: {reason}");
            self.note(format!("[{refusal}]"));
            Failure::Refused(refusal)
        })
    }
}

#[cfg(target_os = "linux")]
impl Traffic {
    pub(super) fn tried_dns(&self) {
        self.state.lock().tried_dns = true;
    }

    /// Lists the server until the returned guard is dropped.
    pub(super) fn list(&self, server: Server) -> impl Drop + Send + '_ {
        struct Listed<'a>(&'a Traffic, Server);
        impl Drop for Listed<'_> {
            fn drop(&mut self) {
                let servers = &mut self.0.state.lock().servers;
                servers.iter().position(|it| *it == self.1).map(|at| servers.remove(at));
            }
        }
        self.state.lock().servers.push(server);
        Listed(self, server)
    }

    pub(super) fn announce(&self, server: Server) {
        let is_news = {
            let announced = &mut self.state.lock().announced;
            announced.len() < MOST_ANNOUNCED && announced.insert(server.port)
        };
        let Some(permits) = self.permits().filter(|_| is_news) else { return };
        if !server.is_reachable {
            self.note(format!(
                "[port {} is taken on the user's machine, so only sandboxed commands reach this server; \
                 use another port if the user is to open it]",
                server.port
            ));
        }
        permits.announce(server);
    }
}
