//! Where every HTTP client in the program starts: TLS, trusted authorities and proxies.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::{Certificate, ClientBuilder, Method, RequestBuilder, Response, redirect};
use url::{Origin, Url};

use super::Failure;
use super::model::Host;

const PROXY_VARIABLES: [&str; 6] =
    ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// A builder for a client that will talk to `url`'s host. Loopback is never proxied.
///
/// Unless `url` is plain HTTP on loopback, `build` reads the system's authorities, which takes some milliseconds.
pub fn http_builder(url: &Url) -> Result<ClientBuilder> {
    // An error only means that it is installed already.
    #[allow(deprecated, reason = "the alternative, aws-lc, is a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("deepcode/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(20));
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            return Ok(builder.tls_certs_only([]));
        }
    }
    // The verifiers of macOS and Windows do not look at this variable.
    let Some(path) = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) else {
        return Ok(builder);
    };
    let read = || {
        let pem = crate::settings::read_text(path.as_ref())?;
        let authorities = Certificate::from_pem_bundle(pem.as_bytes())?;
        ensure!(!authorities.is_empty(), "it holds no PEM certificate");
        Ok(authorities)
    };
    Ok(builder
        .tls_certs_merge(read().with_context(|| format!("cannot use SSL_CERT_FILE {}", path.display()))?))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(url::Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(url::Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// The proxy variables that are set and may apply to `url`, with their values.
pub fn proxy_variables(url: &Url) -> impl Iterator<Item = (&'static str, String)> {
    let scheme = format!("{}_", url.scheme());
    let proxied = !is_loopback(url);
    let applies = move |name: &&str| {
        let name = name.to_lowercase();
        proxied && (name.starts_with(&scheme) || name.starts_with("all_"))
    };
    let set = |name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?));
    PROXY_VARIABLES.into_iter().filter(applies).filter_map(set)
}

/// One connection pool for each model host, built on first use.
#[derive(Default)]
pub(super) struct Pools(Mutex<HashMap<Origin, reqwest::Client>>);

impl Pools {
    /// A request that carries the host's key and headers.
    pub async fn request(&self, host: &Host, method: Method, url: &Url) -> Result<RequestBuilder, Failure> {
        let pool = self.pool(url).await.map_err(|error| Failure::Other(format!("{error:#}")))?;
        let mut request = pool.request(method, url.clone());
        if let Some(key) = &host.key {
            let key = key.expose().trim();
            let header = HeaderValue::from_str(&format!("Bearer {key}")).ok().filter(|_| key.is_ascii());
            let mut header = header.ok_or_else(|| {
                Failure::BadKey(format!(
                    "the API key holds a character that no key has. {}",
                    host.key_advice()
                ))
            })?;
            header.set_sensitive(true);
            request = request.header(AUTHORIZATION, header);
        }
        for (name, value) in &host.provider.headers {
            let (Ok(header), Ok(value)) = (name.parse::<HeaderName>(), value.parse::<HeaderValue>()) else {
                let provider = &host.provider.name;
                return Err(Failure::Other(format!(
                    "providers.{provider}.headers: {name:?} is not a valid header"
                )));
            };
            request = request.headers([(header, value)].into_iter().collect());
        }
        Ok(request)
    }

    async fn pool(&self, url: &Url) -> Result<reqwest::Client> {
        if let Some(pool) = self.0.lock().get(&url.origin()) {
            return Ok(pool.clone());
        }
        // A redirect would carry the conversation to a host that the user did not choose.
        let builder = http_builder(url)?.redirect(redirect::Policy::none());
        let plain =
            url.scheme() == "http" && !proxy_variables(url).any(|(_, proxy)| proxy.starts_with("https:"));
        let pool = if plain {
            builder.tls_certs_only([]).build()
        } else {
            tokio::task::spawn_blocking(|| builder.build()).await?
        };
        let pool =
            pool.context("cannot set up TLS; install the system's CA certificates or set SSL_CERT_FILE")?;
        Ok(self.0.lock().entry(url.origin()).or_insert(pool).clone())
    }
}

/// The start of a response's body, so that an endless one costs no more than `limit`.
pub(crate) async fn read_some(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
