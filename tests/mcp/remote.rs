//! Servers at a URL, and logging in to them.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use serde_json::json;

use super::{call, log, stage, turn};
use crate::harness::Stage;

struct Remote {
    url: String,
    process: Child,
}

impl Remote {
    fn start(stage: &Stage, traits: &[&str]) -> Self {
        let mut command = stage.program("python3");
        command.arg(stage.home().join("server.py")).arg("http").args(traits).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        Self { url: BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap(), process }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn both_http_transports_work_and_send_their_headers() {
    let stage = stage();
    let remote = Remote::start(&stage, &[]);
    stage.env("TOKEN", "t0ken");
    let entry = |kind, path| json!({"type": kind, "url": format!("{}/{path}", remote.url), "headers": {"Authorization": "Bearer ${TOKEN}"}});
    stage.settings(json!({"mcpServers": {"new": entry("http", "mcp"), "old": entry("sse", "sse")}}));
    let (results, _) = turn(&stage, [call("mcp__new__echo", "a"), call("mcp__old__echo", "b")]);
    assert_eq!(results, ["echo got a", "echo got b"]);
    assert!(log(&stage).contains("key Bearer t0ken") && !log(&stage).contains("key None"));
}

#[test]
fn a_refusal_does_not_repeat_the_key_in_the_url() {
    let stage = stage();
    stage.settings(
        json!({"mcpServers": {"s": {"url": format!("{}/hidden?key=hidden", stage.service().url())}}}),
    );
    let run = stage.run(["mcp", "list"]);
    assert!(run.out.contains("404") && !run.out.contains("hidden"), "{}", run.out);
}

#[test]
fn a_login_is_kept_refreshed_and_forgotten() {
    check_login(&["oauth"]);
}

#[test]
fn a_server_that_describes_its_login_at_its_root_works() {
    check_login(&["oauth", "old"]);
}

fn check_login(traits: &[&str]) {
    let stage = stage();
    let remote = Remote::start(&stage, traits);
    stage.settings(json!({"mcpServers": {"s": {"url": format!("{}/mcp", remote.url)}}}));
    let visit = "import sys, urllib.request as r\nr.build_opener(r.ProxyHandler({})).open(sys.argv[1])";
    let browser = stage.put_home("browser", format!("#!/usr/bin/env python3\n{visit}\n"));
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    stage.env("BROWSER", browser);
    let needs_login = || {
        let run = stage.run(["mcp", "list"]);
        assert!(run.out.contains("it needs a login; run `/mcp login s`"), "{}", run.out);
    };

    needs_login();
    assert_eq!(stage.run(["mcp", "login", "s"]).success().out, "Logged in to s: 7 tools.\n");
    for _ in 0..2 {
        let (results, _) = turn(&stage, [call("mcp__s__echo", "a"), call("mcp__s__echo", "b")]);
        assert_eq!(results, ["echo got a", "echo got b"]);
    }
    assert_eq!(log(&stage).matches("authorization_code").count(), 1);
    assert!(log(&stage).matches("refresh_token").count() >= 3);
    for file in stage.home().join(".deepcode/store/mcp/logins").read_dir().unwrap().flatten() {
        assert!(
            file.metadata().unwrap().len() == 0 || file.metadata().unwrap().permissions().mode() & 0o077 == 0
        );
    }
    stage.run(["mcp", "logout", "s"]).success();
    needs_login();
    assert!(stage.run(["-n", "/mcp login s"]).success().out.contains("s: ready"));
}
