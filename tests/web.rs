//! `web_fetch` and `web_search`. Every page is served by a listener of the test's own, on loopback.

use serde_json::json;

use crate::harness::{Reply, Service, Stage};

fn fetch(stage: &Stage, flags: &[&str], url: &str) -> String {
    stage.script([Reply::call("web_fetch", json!({ "url": url }))]);
    stage.run([flags, &["-n", "go"]].concat()).success();
    stage.last_result()
}

fn search(stage: &Stage, queries: &[&str]) -> String {
    stage.script([Reply::call("web_search", json!({ "queries": queries }))]);
    stage.run(["-y", "-n", "go"]).success();
    stage.last_result()
}

fn page(kind: &str, body: impl Into<Vec<u8>>) -> Reply {
    Reply::packets([body]).header("content-type", kind)
}

fn redirect(to: &str) -> Reply {
    page("text/plain", "").status(302).header("location", to)
}

/// A site that the user has listed.
fn listed_site(stage: &Stage) -> Service {
    let site = Service::start();
    stage.settings(json!({"web": {"allowedHosts": [site.url()]}}));
    site
}

fn port(site: &Service) -> String {
    site.url().rsplit(':').next().unwrap().to_owned()
}

#[test]
fn loopback_is_refused_in_any_spelling_even_with_yes() {
    let (stage, site) = (Stage::new(), Service::start());
    stage.put(".deepcode/settings.json", json!({"web": {"allowedHosts": ["127.0.0.1"]}}).to_string());
    let hosts = ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"];
    let calls = hosts.map(|host| ("web_fetch", json!({"url": format!("http://{host}:{}/", port(&site))})));
    stage.script([Reply::calls(calls)]);
    stage.run(["-y", "-n", "go"]).success();
    let results = stage.requests().pop().unwrap().results();
    assert_eq!(
        results.iter().filter(|result| result.contains("is not a public address")).count(),
        5,
        "{results:?}"
    );
    assert!(site.visits().is_empty());
    assert!(fetch(&stage, &["-y"], "file:///a.txt").contains("give an http or https URL"));
}

#[test]
fn every_redirect_is_judged_again() {
    let (stage, other) = (Stage::new(), Service::start());
    let site = listed_site(&stage);
    site.route("/out", [redirect(&other.url())]);
    assert!(fetch(&stage, &["-y"], &format!("{}/out", site.url())).contains("is not a public address"));
    assert!(other.visits().is_empty());

    site.route("/round", (0..10).map(|_| redirect("/round")));
    assert!(fetch(&stage, &["-y"], &format!("{}/round", site.url())).contains("more than 5 times"));
}

#[test]
fn approving_one_host_does_not_approve_the_next() {
    let (stage, site) = (Stage::new(), Service::start());
    let permissions = json!({"allow": ["WebFetch(domain:127.0.0.1)"]});
    stage.settings(json!({"web": {"allowedHosts": ["127.0.0.1", "localhost"]}, "permissions": permissions}));
    let (start, target) = (format!("{}/a", site.url()), format!("http://localhost:{}/b", port(&site)));
    site.route("/a", [redirect(&target), redirect(&target)]);
    site.route("/b", [page("text/plain", "arrived")]);
    assert!(fetch(&stage, &[], &start).contains("another host") && site.visits().len() == 1);
    assert_eq!(fetch(&stage, &["-y"], &start), format!("Redirected to {target}\narrived"));
}

#[test]
fn each_kind_of_page_becomes_text_or_a_reason() {
    let stage = Stage::new();
    let site = listed_site(&stage);
    let chinese = "这是一个用国标编码保存的中文网页，内容应当原样显示。";
    let gbk = encoding_rs::GBK.encode(&format!("<p>{chinese}</p>")).0.into_owned();
    for (reply, expected) in [
        (
            page("text/html", "<h2>Hi</h2><script>x</script><a href=b>B</a>"),
            &*format!("## Hi\n\n[B]({}/b)", site.url()),
        ),
        (page("text/html; charset=\"GB2312\"", gbk.clone()), chinese),
        (page("text/html", gbk), chinese),
        (page("application/json", r#"{"a": "<b>"}"#), r#"{"a": "<b>"}"#),
        (page("application/zip", *b"PK\x03\x04\0\0\0"), "it is binary (application/zip, 7 bytes)"),
        (page("text/html", "gone").status(404), "answered 404 Not Found"),
        (page("text/plain", vec![b'a'; 21 << 20]), "larger than 20 MiB"),
    ] {
        site.route("/a", [reply]);
        let result = fetch(&stage, &["-y"], &format!("{}/a", site.url()));
        assert!(result.contains(expected), "{result}");
    }
}

#[test]
fn the_rest_of_a_long_page_is_in_a_file() {
    let stage = Stage::new();
    let site = listed_site(&stage);
    let text: String = (0..20_000).map(|line| format!("line {line}\n")).collect();
    site.route("/a", [page("text/plain", text.clone())]);
    let result = fetch(&stage, &["-y"], &format!("{}/a", site.url()));
    let file = result.split_once("Read or grep ").unwrap().1.strip_suffix(" for the rest.]").unwrap();
    assert!(result.len() < 41_000 && std::fs::read_to_string(file).unwrap() == text);
}

#[test]
fn deepseek_answers_each_query_on_its_own_host() {
    let result = search(&Stage::new(), &["one", "two"]);
    let section =
        |query| format!("## {query}\n- [About {query}](https://example.com/1)\n  A summary about {query}.");
    assert_eq!(result, format!("{}\n\n{}", section("one"), section("two")));
}

#[cfg(unix)]
#[test]
fn a_script_comes_first_and_gets_the_query_as_text() {
    let stage = Stage::new();
    stage.put_home(
        "search.sh",
        "[ \"$1\" = bad ] && echo quota >&2 && exit 1; printf '%s|%s|%s' $# \"$1\" \"$API_KEY\"",
    );
    stage.settings(json!({"webSearchTool": "~/search.sh"}));
    assert_eq!(search(&stage, &["a \"b\" $(c)"]), "1|a \"b\" $(c)|");
    assert_eq!(search(&stage, &["bad"]), "Error: the search script failed: quota");
    stage.settings(json!({"deepseekSearchApiEnabled": true}));
    assert!(search(&stage, &["x"]).contains("About x"));
}

#[test]
fn another_host_uses_tavily_or_says_what_to_set() {
    let (stage, tavily) = (Stage::new(), Service::start());
    stage.settings(json!({"providers": null, "web": {"tavilyUrl": format!("{}/search", tavily.url())}}));
    assert!(search(&stage, &["x"]).contains("TAVILY_API_KEY"));
    stage.env("TAVILY_API_KEY", "tvly-key");
    tavily.route(
        "/search",
        [Reply::json(json!({"results": [{"title": "T", "url": "https://t.example", "content": "a\nb"}]}))],
    );
    assert_eq!(search(&stage, &["x"]), "- [T](https://t.example)\n  a b");
    assert_eq!(tavily.visits()[0].headers["authorization"], "Bearer tvly-key");
}
