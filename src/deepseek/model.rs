//! Turns a model's name into its host, key, abilities and price.
//!
//! Invariant: a key goes only to the host that it was given for.

use std::sync::Arc;

use jiff::Timestamp;
use url::Url;

use super::Network;
use super::prices::Price;
use super::providers::{DEEPSEEK, Provider, key_variable, parse_base, providers, root};
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::{Money, Rates, Text, text};
use crate::settings::{Secret, Settings};

const DEEPSEEK_WINDOW: u64 = 1 << 20;
const UNKNOWN_WINDOW: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Model {
    /// As the user would type it: an id, or `provider:id`.
    pub name: String,
    pub id: String,
    pub vision: bool,
    pub context_window: u64,
    /// Whether the settings or the provider gave the window.
    pub(super) window_is_given: bool,
    pub(super) host: Arc<Host>,
    price: Option<Price>,
}

#[derive(Debug)]
pub(super) struct Host {
    pub provider: Provider,
    pub key: Option<Secret>,
    pub network: Network,
    base: Url,
    /// Whether the user chose it as `provider:model`.
    named: bool,
}

impl Model {
    pub fn resolve(settings: &Settings, name: &str) -> Result<Model> {
        let known = providers(settings)?;
        let default = Host::by_default(settings, &known)?;
        let name = name.trim();
        let (prefix, rest) = name.split_once(':').unwrap_or_default();
        let (host, id) = match known.iter().find(|provider| provider.name.eq_ignore_ascii_case(prefix)) {
            Some(provider) => (Host::by_name(settings, provider, &default)?, rest.trim()),
            // Elsewhere a colon may be part of the id, as in `qwen3:8b`.
            None if name.contains(':') && default.is_deepseek() => {
                let names: Vec<_> = known.iter().map(|provider| provider.name.as_str()).collect();
                bail!(
                    "there is no provider `{prefix}`; use one of {}, or add it under `providers` in the settings",
                    "没有服务商 `{prefix}`；请从 {} 中选择，或在设置的 `providers` 下添加",
                    names.join(", ")
                )
            }
            None => (default, name),
        };
        ensure!(
            !id.is_empty(),
            "the model's name is missing; give one such as deepseek-flash, or PROVIDER:MODEL",
            "缺少模型名称；请填写 deepseek-flash 之类的名称，或 PROVIDER:MODEL"
        );
        Model::on(Arc::new(host), id, settings)
    }

    fn on(host: Arc<Host>, id: &str, settings: &Settings) -> Result<Model> {
        let provider = &host.provider;
        // DeepSeek serves Flash under the names of the models that it replaced.
        let retired = host.is_deepseek() && id.starts_with("deepseek-v4-flash");
        let served = if retired { "deepseek-flash" } else { id };
        let family = served.to_lowercase();
        let is_any = |marks: &[&str]| marks.iter().any(|mark| family.contains(mark));
        let sees = is_any(&["deepseek-flash", "v4.1-flash", "v4p1-flash", "-vision", "-vl"]);
        let given_window = settings.context_window.or(provider.context_window);
        let window = if is_any(&["deepseek-flash", "deepseek-pro", "deepseek-v4"]) {
            DEEPSEEK_WINDOW
        } else {
            UNKNOWN_WINDOW
        };
        let full_name = format!("{}:{id}", provider.name);
        Ok(Model {
            price: Price::find(settings, &[&full_name, id, &format!("{}:{served}", provider.name)])?,
            name: if host.named { full_name } else { id.to_owned() },
            id: id.to_owned(),
            vision: settings.multimodal.or(provider.vision).unwrap_or(sees),
            context_window: given_window.unwrap_or(window),
            window_is_given: given_window.is_some(),
            host,
        })
    }

    /// For a new conversation. A bare id may come from Deep Code's settings, where only its own models think unasked.
    pub fn usual_effort(&self, settings: &Settings) -> crate::protocol::Effort {
        let own = ["deepseek-flash", "deepseek-v4-pro", "deepseek-v4-flash", "deepseek-v4-flash-vision-exp"];
        let thinks = !settings.effort_is_default || self.host.named || own.contains(&&*self.id);
        if thinks { settings.effort } else { crate::protocol::Effort::Off }
    }

    pub fn base_url(&self) -> &Url {
        &self.host.base
    }

    /// The key that its requests carry.
    pub fn key(&self) -> Option<&Secret> {
        self.host.key.as_ref()
    }

    pub fn require_key(&self) -> Result<()> {
        let needed = self.host.provider.key_variable.is_some();
        ensure!(
            self.key().is_some() || !needed,
            "no API key is set. {}",
            "尚未设置 API 密钥。{}",
            self.host.key_advice()
        );
        Ok(())
    }

    /// The model in use, the others of its host, and those of every provider that has a key.
    pub fn choices(settings: &Settings) -> Vec<String> {
        let mut names = vec![settings.model.clone()];
        let known = providers(settings).unwrap_or_default();
        let Ok(default) = Host::by_default(settings, &known) else { return names };
        let unlisted = default.provider.name.is_empty() && settings.model.starts_with(DEEPSEEK);
        let own = known.first().filter(|_| unlisted).unwrap_or(&default.provider);
        let usable =
            |provider: &&Provider| provider.key_variable.is_none() || provider.own_key(settings).is_some();
        let others = known.iter().filter(|provider| provider.name != default.provider.name).filter(usable);
        let others =
            others.flat_map(|provider| provider.models.iter().map(|id| format!("{}:{id}", provider.name)));
        for name in own.models.iter().cloned().chain(others) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The model for side requests: Flash on the same host, else this one.
    pub fn fast(&self, settings: &Settings) -> Model {
        let id = self.host.provider.fast_model.as_deref();
        id.and_then(|id| Model::on(self.host.clone(), id, settings).ok()).unwrap_or_else(|| self.clone())
    }

    /// `None` when the price is unknown.
    pub fn rates(&self, at: Timestamp) -> Option<Rates> {
        self.price.as_ref().map(|price| price.rates(at))
    }

    /// The price of sending this much now, with nothing cached.
    pub fn cold_price(&self, tokens: u64) -> Option<Money> {
        Some(
            self.rates(Timestamp::now())?
                .cost(&crate::protocol::Usage { uncached: tokens, ..Default::default() }),
        )
    }

    /// What one search on its host costs; `None` when that is unknown.
    pub fn search_fee(&self) -> Option<Money> {
        self.price.as_ref()?.search
    }

    /// `None` when off-peak or flat-priced.
    pub fn peak_until(&self, at: Timestamp) -> Option<Timestamp> {
        self.price.as_ref()?.peak_until(at)
    }
}

impl Host {
    /// The host of a bare model id: `BASE_URL`, else DeepSeek.
    fn by_default(settings: &Settings, known: &[Provider]) -> Result<Host> {
        let deepseek = known.first().context(text!("the table of providers is empty", "服务商列表是空的"))?;
        let base = parse_base(settings.base_url.as_deref().unwrap_or(&deepseek.base_url))
            .context(Text::verbatim("BASE_URL"))?;
        let provider = known.iter().find(|provider| provider.serves(&base));
        // `api_key` falls back to DeepSeek's variable, which must not displace another provider's own key.
        let deepseek_key = key_variable(settings, "DEEPSEEK_API_KEY");
        let general = settings.api_key.clone().filter(|key| Some(key) != deepseek_key.as_ref());
        let key = general.or_else(|| provider?.own_key(settings)).or(deepseek_key);
        Ok(Host {
            provider: provider.cloned().unwrap_or_default(),
            key,
            network: Network::of(settings),
            base,
            named: false,
        })
    }

    fn by_name(settings: &Settings, provider: &Provider, default: &Host) -> Result<Host> {
        let general_key = || settings.api_key.clone().filter(|_| provider.serves(&default.base));
        let key = provider.own_key(settings).or_else(general_key);
        let (network, base) = (default.network.clone(), parse_base(&provider.base_url)?);
        Ok(Host { provider: provider.clone(), key, network, base, named: true })
    }

    pub fn is_deepseek(&self) -> bool {
        self.provider.name == DEEPSEEK
    }

    /// A route under the base URL.
    pub fn url(&self, route: &str) -> Url {
        self.at(self.base.path().trim_end_matches('/'), route)
    }

    /// One of the host's own routes, which ignore the version in the base URL.
    pub fn root_url(&self, route: &str) -> Url {
        self.at(root(&self.base), route)
    }

    fn at(&self, folder: &str, route: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{folder}/{route}"));
        url
    }

    pub fn key_advice(&self) -> Text {
        let Provider { name, key_variable, .. } = &self.provider;
        let general = text!("run `deepcode auth set`", "运行 `deepcode auth set`");
        match key_variable {
            Some(variable) if self.named => text!(
                "Set {variable}, or run `deepcode auth set {name}`.",
                "请设置 {variable}，或运行 `deepcode auth set {name}`。"
            ),
            Some(variable) if self.is_deepseek() => text!(
                "Get a key at https://platform.deepseek.com/api_keys, then set {variable} or {general}.",
                "请到 https://platform.deepseek.com/api_keys 获取密钥，然后设置 {variable}，或{general}。"
            ),
            Some(variable) => text!(
                "Get a key from {name}, then set {variable} or {general}.",
                "请向 {name} 获取密钥，然后设置 {variable}，或{general}。"
            ),
            None if self.named => {
                text!("Run `deepcode auth set {name}`.", "请运行 `deepcode auth set {name}`。")
            }
            None => text!(
                "Get this host's key, then set DEEPCODE_API_KEY or {general}.",
                "请获取该服务的密钥，然后设置 DEEPCODE_API_KEY，或{general}。"
            ),
        }
    }
}
