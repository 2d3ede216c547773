//! Which addresses a fetch may reach: public ones, and the hosts that the user listed.
//!
//! A name is looked up once, and the connection goes to the addresses that were judged. A proxy
//! looks the name up again for itself, so behind one this is a check and not a guarantee.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Result, ensure};
use url::{Host, Url};

const LOOKUP_TIME: Duration = Duration::from_secs(8);
/// Names under these mean something only inside one network, which may be the proxy's.
const LOCAL_DOMAINS: [&str; 10] =
    ["localhost", "localdomain", "local", "internal", "intranet", "lan", "home", "corp", "arpa", "svc"];

/// Proxies that capture all traffic (Clash, Surge) answer every name with an address from here.
const STAND_INS: ([u8; 4], u32) = ([198, 18, 0, 0], 15);
const RESERVED: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's host agent.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    STAND_INS,
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// The addresses to connect to. There are none if only a proxy could find the host.
pub async fn admit(url: &Url, listed: &[String]) -> Result<Vec<IpAddr>> {
    let is_listed = listed.iter().any(|entry| names(entry, url));
    if !is_listed {
        judge(url, &[])?;
    }
    let addresses = addresses(url).await;
    if !is_listed {
        judge(url, &addresses)?;
    }
    Ok(addresses)
}

pub async fn addresses(url: &Url) -> Vec<IpAddr> {
    match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) => {
            let found = tokio::time::timeout(LOOKUP_TIME, tokio::net::lookup_host((name, 0))).await;
            found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
        }
        None => Vec::new(),
    }
}

/// Parsing the URL has already turned octal, hexadecimal and short spellings into an address.
fn judge(url: &Url, resolved: &[IpAddr]) -> Result<()> {
    let is_open = match url.host() {
        Some(Host::Ipv4(address)) => is_public(address.into()),
        Some(Host::Ipv6(address)) => is_public(address.into()),
        Some(Host::Domain(name)) => {
            let top = name.trim_end_matches('.').rsplit_once('.').map(|(_, top)| top);
            top.is_some_and(|top| !LOCAL_DOMAINS.contains(&top))
                && resolved.iter().all(|ip| may_resolve_to(*ip))
        }
        None => false,
    };
    ensure!(
        is_open,
        "{} is not a public address, so it is not fetched; only the user can allow it, in web.allowedHosts",
        url.host_str().unwrap_or_default()
    );
    Ok(())
}

pub fn may_resolve_to(address: IpAddr) -> bool {
    is_public(address) || matches!(address, IpAddr::V4(address) if is_within(address, STAND_INS))
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !RESERVED.iter().any(|range| is_within(address, *range)),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let inner =
        |high: u16, low: u16| is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inner(high, low),
        // Teredo and other protocols' ranges, and those for documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

fn is_within(address: Ipv4Addr, (start, bits): ([u8; 4], u32)) -> bool {
    address.to_bits() >> (32 - bits) == u32::from_be_bytes(start) >> (32 - bits)
}

/// Whether an entry of `web.allowedHosts` covers the URL: `host`, `host:port`, `*.domain`, or a URL.
fn names(entry: &str, url: &Url) -> bool {
    let entry = entry.trim().split_once("://").map_or(entry.trim(), |(_, rest)| rest);
    let (wild, entry) = entry.strip_prefix("*.").map_or((false, entry), |rest| (true, rest));
    let entry = entry.parse::<Ipv6Addr>().map_or(entry.to_owned(), |address| format!("[{address}]"));
    // Under its scheme's default port a URL has none, so two schemes are asked.
    let parsed = ["http", "https"].map(|scheme| Url::parse(&format!("{scheme}://{entry}")));
    let [Ok(plain), Ok(secure)] = parsed else { return false };
    let [listed, host] = [&plain, url].map(|url| url.host_str().unwrap_or_default().trim_end_matches('.'));
    let is_host =
        if wild { host.strip_suffix(listed).is_some_and(|rest| rest.ends_with('.')) } else { host == listed };
    is_host && plain.port().or(secure.port()).is_none_or(|port| url.port_or_known_default() == Some(port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(host: &str) -> Url {
        format!("http://{host}/").parse().unwrap()
    }

    #[test]
    fn an_address_is_judged_in_any_spelling() {
        let closed = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0x7f.1 127.0.0.1. １２７。０。０。１ %31%32%37.0.0.1 0 \
            0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 100.100.100.200 169.254.169.254 168.63.129.16 \
            198.18.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::127.0.0.1] [::ffff:10.0.0.1] [64:ff9b::10.0.0.1] \
            [64:ff9b:1::1] [2002:7f00:1::] [2001::1] [2001:db8::1] [fc00::1] [fd00:ec2::254] [fe80::1] [fec0::1] [ff02::1] \
            localhost LOCALHOST. a.localhost intranet printer.local metadata.google.internal example.com@127.0.0.1";
        for host in closed.split_whitespace() {
            assert!(judge(&url(host), &[]).is_err(), "{host}");
        }
        let open = "1.1.1.1 172.32.0.1 100.128.0.1 223.255.255.1 [2606:4700::1] [2001:4860::1] [::ffff:1.1.1.1] \
            [64:ff9b::1.1.1.1] example.com example.com. localhost.example.com 127.0.0.1@example.com";
        for host in open.split_whitespace() {
            assert!(judge(&url(host), &[]).is_ok(), "{host}");
        }
    }

    #[test]
    fn a_name_is_judged_by_all_of_its_addresses() {
        for (addresses, is_open) in [
            (&["1.1.1.1", "2606:4700::1"][..], true),
            (&["198.18.0.7"], true),
            (&["1.1.1.1", "127.0.0.1"], false),
            (&["::ffff:169.254.169.254"], false),
        ] {
            let addresses: Vec<IpAddr> = addresses.iter().map(|text| text.parse().unwrap()).collect();
            assert_eq!(judge(&url("example.com"), &addresses).is_ok(), is_open, "{addresses:?}");
        }
    }

    #[test]
    fn a_listed_host_covers_only_itself() {
        for (entry, host, covers) in [
            ("localhost", "localhost:3000", true),
            (" LocalHost:3000 ", "localhost:3000", true),
            ("http://localhost:3000/", "localhost:3000", true),
            ("localhost:80", "localhost", true),
            ("localhost:80", "localhost:3000", false),
            ("localhost:443", "localhost", false),
            ("localhost", "127.0.0.1", false),
            ("::1", "[::1]:8080", true),
            ("*.corp.example", "wiki.corp.example", true),
            ("*.corp.example", "notcorp.example", false),
            ("corp.example", "wiki.corp.example", false),
            ("*", "localhost", false),
            ("", "localhost", false),
        ] {
            assert_eq!(names(entry, &url(host)), covers, "{entry} {host}");
        }
    }
}
