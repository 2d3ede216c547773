//! Conversations that go on in Deep Code, and the forms that its versions store.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

/// Writes the conversation whole, as Deep Code does. A message's text is its id, and its place is its time.
fn save(stage: &Stage, updated: &str, messages: &[Value]) {
    let folder = deep_code_folder(&stage.work());
    let entry = json!({"id": THEIRS, "summary": "Cart work", "createTime": LONG_AGO, "updateTime": updated});
    let index = json!({"version": 1, "originalPath": native(&stage.work()), "entries": [entry]});
    stage.put_home(folder.join("sessions-index.json"), index.to_string());
    let line = |(place, message): (usize, &Value)| {
        let at = format!("2026-08-01T10:{place:02}:00.000Z");
        format!("{}\n", with(message.clone(), json!({"id": message["content"], "createTime": at})))
    };
    stage.put_home(
        folder.join(format!("{THEIRS}.jsonl")),
        String::from_iter(messages.iter().enumerate().map(line)),
    );
}

const LONG_AGO: &str = "2026-08-01T10:00:00.000Z";

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

fn with(mut message: Value, more: Value) -> Value {
    message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    message
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text, "visible": true, "compacted": false})
}

fn turn(name: &str) -> Vec<Value> {
    vec![user(&format!("ask-{name}")), json!({"role": "assistant", "content": format!("answer-{name}")})]
}

fn compacted(name: &str) -> Vec<Value> {
    turn(name).into_iter().map(|message| with(message, json!({"compacted": true}))).collect()
}

fn summary() -> Vec<Value> {
    vec![with(user("their-summary"), json!({"visible": false, "meta": {"isSummary": true}}))]
}

/// The marked words of `text`, in order.
fn said(text: &str) -> String {
    let marked = regex::Regex::new(r"(ask|answer|their)-\w+").unwrap();
    Vec::from_iter(marked.find_iter(text).map(|found| found.as_str())).join(" ")
}

fn send(stage: &Stage, flags: &[&str]) -> String {
    stage.run(flags).success();
    // The stage takes replies that it never gave for a break, so the prefix is checked here.
    stage.expect_prefix_breaks(usize::MAX);
    let mut prompts = stage.requests().into_iter().map(|request| request.prompt).rev();
    let latest = prompts.next().unwrap();
    assert!(prompts.filter(|prompt| !said(prompt).is_empty()).all(|earlier| latest.starts_with(&earlier)));
    said(&latest)
}

#[test]
fn turns_added_on_both_sides_are_each_kept_once() {
    let stage = Stage::new();
    save(&stage, LONG_AGO, &turn("1"));
    stage.run(["-l", "-n", "ask-here"]).success();
    stage.run(["-n", "another conversation"]).success();

    save(&stage, &now(), &[turn("1"), turn("2")].concat());
    assert_eq!(titles(&stage, &[]), ["Cart work", "another conversation"]);
    let both = "ask-1 answer-1 ask-here ask-2 answer-2";
    assert_eq!(said(&stage.run(["threads", "show"]).success().out), both);
    assert_eq!(send(&stage, &["-l", "-n", "go on"]), both);
    assert_eq!(send(&stage, &["-l", "-n", "go on"]), both);

    // There, the second turn is undone, and a third is made and compacted.
    save(&stage, &now(), &[summary(), compacted("1"), compacted("3")].concat());
    assert_eq!(send(&stage, &["-r", THEIRS, "-n", "go on"]), format!("{both} ask-3 answer-3"));
    save(&stage, &now(), &[summary(), compacted("1"), compacted("3"), turn("4")].concat());
    assert_eq!(send(&stage, &["-f", THEIRS, "-n", "go on"]), format!("{both} ask-3 answer-3 ask-4 answer-4"));
}

#[test]
fn a_turn_undone_here_is_not_taken_again() {
    let stage = Stage::new();
    save(&stage, LONG_AGO, &[turn("1"), turn("2")].concat());
    stage.run(["threads", "rename", THEIRS, "Mine"]).success();
    stage.run(["undo"]).success();
    assert_eq!(send(&stage, &["-l", "-n", "go on"]), "ask-1 answer-1");
}

#[test]
fn an_import_that_lists_no_ids_gains_only_the_later_turns() {
    let stage = Stage::new();
    save(&stage, LONG_AGO, &turn("1"));
    stage.run(["-l", "-n", "ask-here"]).success();
    let log = stored(&stage, "log.jsonl");
    let lines = fs::read_to_string(&log).unwrap();
    fs::write(
        log,
        String::from_iter(lines.split_inclusive('\n').filter(|line| !line.contains("\"deep_code\""))),
    )
    .unwrap();

    assert_eq!(send(&stage, &["-l", "-n", "go on"]), "ask-1 answer-1 ask-here");
    save(&stage, &now(), &[turn("1"), turn("2")].concat());
    for _ in 0..2 {
        assert_eq!(send(&stage, &["-l", "-n", "go on"]), "ask-1 answer-1 ask-here ask-2 answer-2");
    }
}

#[test]
fn one_deleted_here_is_listed_again_when_it_goes_on_there() {
    let stage = Stage::new();
    save(&stage, LONG_AGO, &turn("1"));
    stage.run(["threads", "delete", THEIRS]).success();
    assert!(titles(&stage, &[]).is_empty());
    save(&stage, &now(), &[turn("1"), turn("2")].concat());
    assert_eq!(titles(&stage, &[]), ["Cart work"]);
}

#[test]
fn a_hidden_summary_is_sent_in_place_of_its_turns_and_is_no_prompt() {
    let stage = Stage::new();
    save(&stage, LONG_AGO, &[summary(), compacted("1"), turn("2")].concat());
    assert_eq!(send(&stage, &["-l", "-n", "ask-here"]), "their-summary ask-2 answer-2 ask-here");
    let shown = data(stage.run(["threads", "show", "--json"]));
    let typed = shown["messages"].as_array().unwrap().iter().filter_map(|message| message["typed"].as_str());
    assert_eq!(Vec::from_iter(typed), ["ask-1", "ask-2", "ask-here"]);
}

#[test]
fn pictures_come_along_in_each_form_and_a_lost_one_is_named() {
    let stage = Stage::new();
    let png = |width| {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::RgbImage::new(width, 64).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
        bytes.into_inner()
    };
    let inline = |width| format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png(width)));
    let held = |width| json!({"contentParams": [{"type": "image_url", "image_url": {"url": inline(width)}}]});
    let named = |urls: Value| json!({"meta": {"userPrompt": {"imageUrls": urls}}});
    let file = url::Url::from_file_path(stage.put_home("images/图 1.png", png(64))).unwrap();
    let gone = format!("file://{}", stage.path("gone.png").display());
    let messages = [
        with(user("in a file"), named(json!([file.as_str(), gone]))),
        with(with(user("stored twice"), held(96)), named(json!([inline(96)]))),
        with(
            user("read by a tool"),
            with(held(128), json!({"visible": false, "meta": {"isToolFollowUp": true}})),
        ),
    ];
    save(&stage, LONG_AGO, &messages);
    assert!(resumed(&stage).contains(&format!("attached here: {gone}")));
    let sent = stage.requests().pop().unwrap().pictures();
    assert_eq!(
        Vec::from_iter(sent.iter().map(|bytes| image::load_from_memory(bytes).unwrap().width())),
        [64, 96, 128]
    );
}

#[test]
fn thinking_is_on_by_default_only_for_deep_codes_four_models_and_for_a_named_provider() {
    for (settings, thinks) in [
        (json!({"model": "deepseek-flash"}), true),
        (json!({"model": "deepseek-v4-pro"}), true),
        (json!({"model": "deepseek-v4-flash"}), true),
        (json!({"model": "deepseek-v4-flash-vision-exp"}), true),
        (json!({"model": "deepseek-chat"}), false),
        (json!({"model": "deepseek:deepseek-chat"}), true),
        (json!({"model": "deepseek-chat", "thinkingEnabled": true}), true),
        (json!({"model": "deepseek-chat", "reasoningEffort": "high"}), true),
    ] {
        let stage = Stage::new();
        stage.settings(settings.clone());
        stage.run(["-n", "hello"]);
        assert_eq!(stage.requests()[0].json["thinking"]["type"] == "enabled", thinks, "{settings}");
    }
}
