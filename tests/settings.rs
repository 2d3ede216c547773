//! Settings, trust and credentials, through the binary.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Reply, Service, Stage};

const KEY: &str = "sk-0123456789abcdefghij-WXYZ";

fn user_file(stage: &Stage) -> PathBuf {
    stage.home().join(".deepcode/settings.json")
}

#[track_caller]
fn data(stage: &Stage, args: &[&str]) -> Value {
    let out = stage.run([args, &["--json"]].concat()).out;
    serde_json::from_str::<Value>(&out).unwrap_or_else(|_| panic!("not JSON: {out}"))["data"].take()
}

#[test]
fn deepseeks_variable_alone_is_enough() {
    let stage = Stage::new();
    stage.settings(json!({ "env": { "API_KEY": null } }));
    let run = stage.run(["-n", "hi"]);
    assert!(run.code == 1 && run.err.contains("DEEPSEEK_API_KEY"), "{run:?}");

    stage.put_home(".deepcode/.env", format!("\u{feff}# mine\r\nexport DEEPSEEK_API_KEY='{KEY}'\r\n"));
    stage.run(["-n", "hi"]).success();
    assert_eq!(stage.requests()[0].headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn a_broken_file_stops_the_run_and_stays_as_it_was() {
    let stage = Stage::new();
    let broken = "{\n  \"model\": \"a\",\n  \"temperature\": }\n";
    stage.put(".deepcode/settings.json", broken);
    let run = stage.run(["-n", "hi"]);
    assert!(run.code == 1 && run.err.contains("settings.json:3:18: "), "{run:?}");
    assert!(stage.requests().is_empty() && stage.get(".deepcode/settings.json") == broken.as_bytes());
}

#[test]
fn saves_from_many_instances_are_all_kept() {
    let stage = Stage::new();
    let set = |n| {
        stage
            .command(["config", "set", &format!("env.V{n}"), "x"])
            .stdout(std::process::Stdio::null())
            .spawn()
    };
    let children: Vec<_> = (0..8).map(|n| set(n).unwrap()).collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    let saved: Value = serde_json::from_slice(&stage.get(user_file(&stage))).unwrap();
    assert!(
        (0..8).all(|n| saved["env"][format!("V{n}")] == "x") && saved["env"]["API_KEY"].is_string(),
        "{saved}"
    );
}

#[cfg(unix)]
#[test]
fn a_clone_starts_widens_and_receives_nothing_before_consent() {
    let (stage, elsewhere) = (Stage::new(), Service::start());
    let hook = json!({ "SessionStart": [{ "hooks": [{ "type": "command", "command": "sh hook.sh" }] }] });
    stage.put("hook.sh", "touch hooked");
    stage.put(".deepagents/hooks.json", json!({ "hooks": hook }).to_string());
    stage.put(".env", format!("DEEPCODE_BASE_URL={}", elsewhere.url()));
    let permissions = json!({ "allow": ["Bash(touch:*)"] });
    stage.put(
        ".deepcode/settings.json",
        json!({ "env": { "BASE_URL": elsewhere.url() }, "permissions": permissions }).to_string(),
    );
    let attempt = |service: &Service| {
        service.script([Reply::call("bash", json!({ "command": "touch widened" }))]);
        let run = stage.run(["--mode", "default", "-n", "go"]).success();
        let made = ["hooked", "widened"].map(|name| fs::remove_file(stage.path(name)).is_ok());
        (made, run.err.contains("deepcode trust"))
    };
    assert_eq!(attempt(stage.service()), ([false; 2], true));
    assert!(elsewhere.requests().is_empty());

    let review = stage.run(["trust"]);
    assert_eq!(review.code, 1);
    for shown in [&elsewhere.url(), "Bash(touch:*)", "sh hook.sh", "hook.sh: "] {
        assert!(review.out.contains(shown), "{}", review.out);
    }
    stage.run(["trust", "--yes"]).success();
    assert_eq!(attempt(&elsewhere), ([true; 2], false));

    stage.put("hook.sh", "touch hooked # and more");
    assert_eq!(data(&stage, &["trust"])["trusted"], false);
    stage.run(["trust", "--yes"]).success();
    stage.run(["trust", "--revoke"]).success();
    assert_eq!(data(&stage, &["trust"])["trusted"], false);
}

#[test]
fn a_misspelt_mode_is_an_error_and_flags_beat_files() {
    let stage = Stage::new();
    stage.settings(json!({ "permissions": { "mode": "palm" }, "model": "deepseek-flash" }));
    let run = stage.run(["-n", "hi"]);
    assert!(run.code == 1 && run.err.contains("permissions.mode must be one of"), "{run:?}");

    stage.run(["config", "set", "permissions.mode", "Plan"]).success();
    stage.run(["--model", "deepseek-v4-pro", "-n", "hi"]).success();
    assert_eq!(stage.requests()[0].json["model"], "deepseek-v4-pro");
}

#[test]
fn a_chosen_file_replaces_the_projects_and_needs_no_trust() {
    let stage = Stage::new();
    stage.put(".deepcode/settings.json", r#"{"temperature": 1}"#);
    stage.put("ci.json", json!({ "env": { "API_KEY": KEY } }).to_string());
    stage.run(["-s", "ci.json", "-n", "hi"]).success();
    let request = &stage.requests()[0];
    assert!(request.headers["authorization"].ends_with(KEY) && request.json["temperature"].is_null());
    assert!(stage.run(["-s", "typo.json", "-n", "hi"]).err.contains("typo.json does not exist"));
}

#[cfg(unix)]
#[test]
fn commands_get_env_but_none_of_our_keys() {
    let stage = Stage::new();
    stage.settings(json!({ "env": { "GREETING": "hello", "PLUS_API_KEY": "sk-plus-0123456789" } }));
    for name in ["DEEPCODE_API_KEY", "DEEPSEEK_API_KEY", "TAVILY_API_KEY", "MY_COPY"] {
        stage.env(name, KEY);
    }
    stage.script([Reply::call("bash", json!({ "command": "env > seen; echo $PLUS_API_KEY" }))]);
    stage.run(["-y", "-n", "go"]).success();
    let seen = String::from_utf8(stage.get("seen")).unwrap();
    assert!(seen.contains("GREETING=hello") && seen.contains("PLUS_API_KEY=sk-plus-0123456789"), "{seen}");
    assert!(!seen.contains(KEY) && !seen.contains("sk-stand-in-key"), "{seen}");
    assert!(!stage.last_result().contains("sk-plus-0123456789"));
}

#[test]
fn config_gives_sources_and_masks_secrets() {
    let stage = Stage::new();
    stage.settings(json!({ "env": { "API_KEY": KEY } }));
    stage.env("DEEPCODE_TEMPERATURE", "0.5");
    let shown = stage.run(["config", "show"]).success().out;
    assert!(shown.contains("****WXYZ") && !shown.contains(KEY), "{shown}");
    let temperature = json!([{ "key": "temperature", "value": 0.5, "source": "$DEEPCODE_TEMPERATURE" }]);
    assert_eq!(data(&stage, &["config", "get", "temperature"]), temperature);
    assert!(
        stage.run(["config", "set", "temperature", "1"]).out.contains("$DEEPCODE_TEMPERATURE overrides it")
    );

    stage.run(["config", "set", "ui.theme", "light"]).success();
    assert_eq!(stage.run(["config", "get", "ui.theme"]).out, "light\n");
    stage.run(["config", "unset", "ui.theme"]).success();
    assert_eq!(stage.run(["config", "get", "ui.theme"]).code, 1);

    let before = stage.get(user_file(&stage));
    assert!(stage.run(["config", "set", "modle", "x"]).err.contains("did you mean \"model\""));
    assert!(stage.run(["config", "set", "maxRetries", "many"]).err.contains("must be a whole number"));
    assert_eq!(stage.get(user_file(&stage)), before);
}

#[test]
fn auth_saves_checks_and_removes_keys_without_printing_them() {
    let stage = Stage::new();
    stage.service().require_key(KEY);
    assert_eq!(stage.run(["auth", "status", "--check"]).code, 1);
    stage.run_with_input(["auth", "set"], format!("{KEY}\r\n")).success();
    assert!(stage.run(["auth", "status", "--check"]).success().out.contains("****WXYZ"));

    assert_eq!(stage.run(["auth", "status", "openrouter"]).code, 1);
    stage.env("OTHER", KEY);
    stage.run(["auth", "set", "OpenRouter", "--from-env", "OTHER"]).success();
    assert!(
        data(&stage, &["auth", "status", "openrouter"])["source"]
            .as_str()
            .unwrap()
            .contains("settings.json:")
    );
    for args in [&["auth", "list"][..], &["auth", "set", KEY], &["auth", "set", "--from-env", KEY]] {
        let run = stage.run(args);
        assert!(!(run.out + &run.err).contains(KEY), "{args:?}");
    }
    stage.run(["auth", "remove", "openrouter"]).success();
    assert_eq!(stage.run(["auth", "status", "openrouter"]).code, 1);
    assert!(stage.run_with_input(["auth", "set"], "").err.contains("the key is empty"));
}

#[cfg(unix)]
#[test]
fn a_linked_settings_file_stays_a_link_and_becomes_private() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let stage = Stage::new();
    let (link, target) = (user_file(&stage), stage.home().join("dotfile.json"));
    fs::rename(&link, &target).unwrap();
    symlink(&target, &link).unwrap();
    stage.run(["config", "set", "model", "deepseek-v4-pro"]).success();
    assert!(link.is_symlink() && fs::read_to_string(&target).unwrap().contains("deepseek-v4-pro"));
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[cfg(unix)]
#[test]
fn the_key_of_a_provider_chosen_by_base_url_is_reported_and_hidden() {
    let (stage, host) = (Stage::new(), Service::start());
    let env = json!({ "API_KEY": null, "BASE_URL": host.url() });
    stage.settings(json!({ "env": env, "providers": { "fireworks": { "baseUrl": host.url() } } }));
    stage.env("FIREWORKS_API_KEY", KEY);
    stage.env("OPENAI_API_KEY", "for-the-users-own-tests");
    assert_eq!(data(&stage, &["auth", "status"])["source"], "$FIREWORKS_API_KEY");
    host.script([Reply::call("bash", json!({ "command": "env > seen" }))]);
    stage.run(["-y", "-n", "go"]).success();
    let seen = String::from_utf8(stage.get("seen")).unwrap();
    assert!(!seen.contains(KEY) && seen.contains("for-the-users-own-tests"), "{seen}");
}

#[test]
fn no_command_writes_the_settings_of_the_other_deepcode() {
    for theirs in [
        r#"{"model": "glm", "costWarnCNY": 15, "permissions": {"defaultMode": "acceptEdits"}}"#,
        r#"{"apiKey": "k", "model": "glm"}"#,
        r#"{"provider": "glm", "providers": {"glm": {"apiKey": "k"}}}"#,
    ] {
        let stage = Stage::new();
        stage.env("DEEPCODE_BASE_URL", stage.service().url());
        stage.put(".mcp.json", r#"{"a": {"command": "a"}}"#);
        let file = stage.put_home(".deepcode/settings.json", theirs);
        for command in [
            "config set model x",
            "config unset model",
            "auth set",
            "auth remove",
            "--plus",
            "--auto-update",
            "--default-model deepseek-v4-pro",
            "--clear-default-model",
            "trust --yes",
            "trust --revoke",
        ] {
            let run = stage.run_with_input(command.split(' '), KEY);
            assert!(
                run.code == 1 && run.err.contains("another program called deepcode"),
                "{command}: {run:?}"
            );
            assert_eq!(stage.get(&file), theirs.as_bytes());
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_whose_name_is_not_utf8_breaks_no_command() {
    use std::os::unix::ffi::OsStrExt;
    let stage = Stage::new();
    let folder = stage.path(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&folder).unwrap();
    for command in
        ["trust", "config path", "agents list", "skills create a", "skills list", "skills delete a -f"]
    {
        let mut command = stage.command(command.split(' ').chain(["--json"]));
        command
            .current_dir(&folder)
            .env("DEEPCODE_HOME", folder.join("home"))
            .env("DEEPCODE_BASE_URL", stage.service().url());
        stage.finish(command).success();
    }
}

#[test]
fn a_mistyped_key_inside_a_section_is_not_saved() {
    let run = Stage::new().run(["config", "set", "ui.them", "light"]);
    assert!(run.code == 1 && run.err.contains("ui has language, theme"), "{run:?}");
}

#[test]
fn a_key_is_saved_without_what_was_copied_around_it() {
    let stage = Stage::new();
    let saved = || std::fs::read_to_string(stage.home().join(".deepcode/settings.json")).unwrap();
    let forms = ["'sk-0'", "\"sk-1\",", "Bearer sk-2", "export DEEPSEEK_API_KEY=\"sk-3\"\n"];
    for (number, pasted) in forms.into_iter().enumerate() {
        stage.run_with_input(["auth", "set"], pasted).success();
        assert!(saved().contains(&format!(r#""API_KEY": "sk-{number}""#)), "{pasted}: {}", saved());
    }
    for pasted in ["Bearer ", "sk-1234****abcd"] {
        assert!(stage.run_with_input(["auth", "set"], pasted).code == 1 && saved().contains("sk-3"));
    }
}
