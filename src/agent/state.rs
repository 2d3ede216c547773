//! What an agent is made of. Each feature keeps its state in its own type; this only holds them together.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::billing::Billing;
use super::budget::Budget;
use super::compared::Compared;
use super::criteria::Checker;
use super::finalists::Attempts;
use super::options::{Options, ToolSet};
use super::request::ModelClient;
use super::role::Role;
use super::status::{SharedModel, StatusReporter};
use super::toolbox::{Resources, toolbox};
use super::uncommitted::Uncommitted;
use crate::conversation::inbox::Inbox;
use crate::conversation::{Entry, catalog};
use crate::deepseek::Model;
use crate::extensions::hooks::Subagent;
use crate::gate::{AgentConfig, Gate, Policy, Services, SharedLog};
use crate::protocol::{Channel, Event, Prompt};
use crate::settings::Settings;
use crate::tools::shell::Jobs;
use crate::tools::subagents::Subagents;
use crate::workspace::Place;

/// The main agent, or a subagent.
pub struct Agent {
    pub settings: Arc<Settings>,
    pub options: Arc<Options>,
    pub services: Arc<Services>,
    pub resources: Arc<Resources>,
    pub policy: Arc<Policy>,
    pub budget: Arc<Budget>,
    pub status: StatusReporter,

    /// `None` for the main agent.
    pub role: Option<Role>,
    pub log: SharedLog,
    pub channel: Channel,
    pub inbox: Arc<Inbox>,
    pub place: Arc<Place>,
    pub gate: Gate,
    pub client: ModelClient,
    pub checker: Option<Checker>,
    pub jobs: Arc<Jobs>,
    pub subagents: Arc<Subagents>,
    pub compaction: Mutex<CompactionDue>,
    pub compared: Arc<Compared>,
    pub uncommitted: Uncommitted,
    pub attempts: Attempts,
}

#[derive(Default)]
pub struct CompactionDue {
    /// The focus of a compaction that the model asked for.
    pub asked_for: Option<String>,
    /// A size in tokens.
    pub put_off_until: u64,
}

impl Agent {
    pub fn main(
        services: Services,
        resources: Resources,
        channel: Channel,
        place: Place,
        model: Model,
    ) -> Self {
        let (log, model) = (services.main_log.clone(), Arc::new(Mutex::new(Arc::new(model))));
        let status = StatusReporter {
            log: log.clone(),
            model: model.clone(),
            policy: services.policy.clone(),
            channel: channel.clone(),
        };
        let config = AgentConfig {
            inbox: services.main_inbox.clone(),
            ..config(&services, log.clone(), channel, place)
        };
        let budget = Arc::new(Budget::new(&resources.options, log));
        let agent = Self::new(Arc::new(services), Arc::new(resources), budget, status, config, None, model);
        if agent.is_told_of_project() && !agent.options.only_undo && agent.options.parent.is_none() {
            agent.uncommitted.look(&agent.place.root);
        }
        agent
    }

    pub fn subagent(&self, id: &str, role: Role, log: SharedLog, inbox: Arc<Inbox>, model: Model) -> Self {
        // Hooks know the default subagent by Claude Code's name for it.
        let kind = if role.name == "general" { "general-purpose".into() } else { role.name.clone() };
        let config = AgentConfig {
            subagent: Some(Subagent { id: id.to_owned(), kind }),
            read_only: role.read_only,
            inbox,
            ..config(&self.services, log, self.channel.for_subagent(id, &role.name), (*self.place).clone())
        };
        config.restrictions.inherit(&self.gate.judge.restrictions);
        config.restrictions.add(role.restriction.clone());
        let (services, resources) = (self.services.clone(), self.resources.clone());
        let model = Arc::new(Mutex::new(Arc::new(model)));
        Self::new(services, resources, self.budget.clone(), self.status.clone(), config, Some(role), model)
    }

    fn new(
        services: Arc<Services>,
        resources: Arc<Resources>,
        budget: Arc<Budget>,
        status: StatusReporter,
        config: AgentConfig,
        role: Option<Role>,
        model: SharedModel,
    ) -> Self {
        let (subagents, options) = (Arc::<Subagents>::default(), resources.options.clone());
        let gate = Gate::new(&services, &config, toolbox(&services, &resources, &config, subagents.clone()));
        let AgentConfig { log, channel, inbox, place, jobs, .. } = config;
        let client = ModelClient {
            client: resources.client.clone(),
            model,
            billing: Billing { log: log.clone(), channel: channel.clone(), status: status.clone() },
            log: log.clone(),
            channel: channel.clone(),
            secrets: services.secrets.clone(),
            keeps_draft: role.is_none(),
            is_answering: Arc::default(),
        };
        let checker = role.is_none().then(|| Checker {
            options: Options::clone(&options).into(),
            budget: budget.clone(),
            log: log.clone(),
            channel: channel.clone(),
        });
        Self {
            settings: services.settings.clone(),
            policy: services.policy.clone(),
            compaction: Mutex::default(),
            compared: Arc::default(),
            uncommitted: Uncommitted::default(),
            attempts: Attempts::default(),
            options,
            services,
            resources,
            budget,
            status,
            role,
            log,
            channel,
            inbox,
            place,
            gate,
            client,
            checker,
            jobs,
            subagents,
        }
    }

    pub fn model(&self) -> Arc<Model> {
        self.client.model.lock().clone()
    }

    /// Asking a remote machine would hold up the first request.
    pub fn is_told_of_project(&self) -> bool {
        self.options.tool_set == ToolSet::Standard && self.services.remote.is_none()
    }

    pub fn max_steps(&self) -> Option<u32> {
        self.role.as_ref().map_or(self.options.max_steps, |role| Some(role.max_steps))
    }

    pub fn append(&self, entry: Entry) -> Result<()> {
        self.log.lock().append(entry)
    }

    pub fn note(&self, text: &str) -> Result<()> {
        self.append(Entry::note(None, text))
    }

    pub fn context_tokens(&self) -> u64 {
        self.log.lock().conversation.context_tokens()
    }

    /// Brings the list of conversations up to date. It is only a cache, so a failure stops nothing.
    pub fn update_catalog(&self) {
        if self.role.is_none() && self.options.parent.is_none() {
            catalog::touch(&self.log.lock()).unwrap_or_else(|error| self.channel.warn(error));
        }
    }

    /// Gives prompts that did not enter the conversation back to the user.
    pub fn return_prompts(&self, prompts: Vec<Prompt>) {
        if !prompts.is_empty() {
            self.channel.emit(Event::Queue(self.inbox.queued()));
            self.channel.emit(Event::Returned(prompts));
        }
    }

    /// Their ids and commands, on one line.
    pub fn running_jobs(&self) -> Option<String> {
        let running = self.jobs.list().into_iter().filter(|job| job.running);
        let names =
            running.map(|job| format!("{} ({:.60})", job.id, self.services.secrets.clean(job.command)));
        names.reduce(|all, one| format!("{all}, {one}"))
    }

    /// Stops whatever still runs in the background, and records what it changed.
    pub async fn stop_background(&self) {
        self.subagents.stop_all().await;
        self.jobs.stop_all().await;
        self.attempts.release(&self.channel).await;
        self.gate.snapshots.settle().await;
        self.gate.forget_errors();
        self.inbox.clear_wakeup();
    }
}

fn config(services: &Services, log: SharedLog, channel: Channel, place: Place) -> AgentConfig {
    let (place, dirs) = (Arc::new(place), &services.settings.dirs);
    let caches = crate::gate::cache_folder(dirs);
    let jobs = match &services.remote {
        Some(remote) => Jobs::on(place.clone(), remote.launcher.clone()),
        None => Jobs::new(place.clone(), services.environment.clone(), caches),
    };
    let (restrictions, inbox) = Default::default();
    AgentConfig { subagent: None, read_only: false, restrictions, log, channel, inbox, place, jobs }
}
