//! Review through the engine: scopes, reverting a hunk, comments, and an edited plan.

use std::time::Duration;

use deepcode::{Answer, Comment, DiffScope, Engine, Event, Events, FileDiff, Mode, Options, Question};
use deepcode::{Selection, Sides, Sign, UndoScope};
use serde_json::json;

use crate::engine::bash;
use crate::harness::{Reply, Stage};
use crate::project::git;
use crate::steering::settings;

struct Reviewer {
    stage: Stage,
    engine: Engine,
    events: Events,
}

impl Reviewer {
    async fn start(stage: Stage, mode: Mode) -> Self {
        let options = Options { interactive: true, mode: Some(mode), ..Options::default() };
        let (engine, events) = Engine::start(settings(&stage), options).await.unwrap();
        Self { stage, engine, events }
    }

    /// After one turn, in which the agent turns `old` into `new` in the file `a.txt`.
    async fn of_change(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Self {
        let stage = Stage::new();
        stage.put("a.txt", old);
        let next = stage.put_home("next", new);
        let mut reviewer = Self::start(stage, Mode::Yolo).await;
        reviewer.runs(&format!("cp {} a.txt", next.display())).await;
        reviewer
    }

    async fn until<T>(&mut self, pick: impl Fn(Event) -> Option<T>) -> T {
        loop {
            let event = tokio::time::timeout(Duration::from_secs(60), self.events.recv()).await;
            if let Some(picked) = pick(event.expect("it never happened").unwrap()) {
                return picked;
            }
        }
    }

    async fn end(&mut self) {
        self.until(|event| matches!(event, Event::TurnEnded(_)).then_some(())).await;
    }

    async fn runs(&mut self, command: &str) {
        self.stage.script([bash(command), Reply::text("Done.")]);
        self.engine.send("go");
        self.end().await;
    }

    async fn files(&self, scope: &str) -> Vec<FileDiff> {
        self.engine.changes_in(DiffScope::parse(scope)).await.unwrap().files
    }

    async fn names(&self, scope: &str) -> Vec<String> {
        let name = |file: FileDiff| file.path.strip_prefix(self.stage.work()).unwrap().display().to_string();
        self.files(scope).await.into_iter().map(name).collect()
    }

    async fn revert(&self, scope: &str, file: &FileDiff, hunk: usize) -> Result<(), String> {
        let done = self.engine.revert(DiffScope::parse(scope), file.path.clone(), file.hunks[hunk].clone());
        done.await.map_err(|error| format!("{error:#}"))
    }

    fn text(&self) -> String {
        String::from_utf8(self.stage.get("a.txt")).unwrap()
    }
}

/// Thirty lines, of which the third and the twentieth are given.
fn text(third: &str, twentieth: &str) -> String {
    let line = |number| match number {
        3 => format!("{third}\n"),
        20 => format!("{twentieth}\n"),
        _ => format!("line {number}\n"),
    };
    (1..=30).map(line).collect()
}

#[tokio::test]
async fn changes_are_those_of_the_turn_the_conversation_or_a_ref() {
    let stage = Stage::new();
    stage.put(".gitignore", "ignored\n");
    stage.put("touched", "same\n");
    stage.git_commit();
    let mut reviewer = Reviewer::start(stage, Mode::Yolo).await;
    git(&reviewer.stage, &["branch", "work"]);
    reviewer.stage.put("theirs", "added to main since\n");
    reviewer.stage.git_commit();
    git(&reviewer.stage, &["checkout", "-q", "work"]);
    reviewer.stage.put("committed", "c\n");
    reviewer.stage.git_commit();
    for name in ["ignored", "touched"] {
        reviewer.stage.put(name, "same\n");
    }
    reviewer.runs("echo 1 > first").await;
    reviewer.runs("echo 2 > '第 二'").await;
    assert_eq!(reviewer.names("turn").await, ["第 二"]);
    assert_eq!(reviewer.names("").await, ["first", "第 二"]);
    assert_eq!(reviewer.names("main").await, ["committed", "first", "第 二"]);
    assert_eq!(reviewer.names("HEAD").await, ["first", "第 二"]);
    for name in ["mian", "--output=made", "^main"] {
        let error = reviewer.engine.changes_in(DiffScope::parse(name)).await.unwrap_err();
        assert!(error.to_string().contains("no branch, tag or commit"), "{error}");
    }
    let sides = |name| reviewer.engine.sides(DiffScope::Conversation, reviewer.stage.path(name));
    assert_eq!(sides("first").await.unwrap(), Sides { old: None, new: Some("1\n".into()) });
    assert!(format!("{:#}", sides("touched").await.unwrap_err()).contains("not among these changes"));
}

#[tokio::test]
async fn a_revert_keeps_later_edits_is_told_to_the_model_and_can_be_taken_back() {
    let mut reviewer = Reviewer::of_change(text("a", "b"), text("A", "B\nmore")).await;
    let file = reviewer.files("").await.remove(0);
    let mine = |text: String| format!("mine\nmine\n{}", text.replace("line 10", "my 10"));
    reviewer.stage.put("a.txt", format!("{}end\n", text("A", "B\nmore").replace("line 10", "my 10\nmy 11")));
    reviewer.revert("", &file, 1).await.unwrap();
    assert_eq!(reviewer.text(), format!("{}end\n", text("A", "b").replace("line 10", "my 10\nmy 11")));
    assert_eq!(reviewer.files("").await[0].hunks, file.hunks[..1]);
    assert!(reviewer.revert("", &file, 1).await.unwrap_err().contains("changed since"));

    reviewer.stage.put("a.txt", mine(text("A", "b")));
    reviewer.engine.unrevert().await.unwrap();
    assert_eq!(reviewer.text(), mine(text("A", "B\nmore")));
    assert!(reviewer.engine.unrevert().await.is_err());
    reviewer.runs("true").await;
    let told = reviewer.stage.requests()[2].news();
    assert!(told.contains("reverted this change to a.txt") && told.contains("-b\n+B\n+more"), "{told}");
    assert!(told.contains("took back their last revert in a.txt"), "{told}");
}

#[tokio::test]
async fn a_hunk_whose_lines_the_user_changed_is_left_alone() {
    let reviewer = Reviewer::of_change(text("a", "b"), text("A", "B")).await;
    reviewer.stage.put("a.txt", text("my own", "B"));
    let file = reviewer.files("").await.remove(0);
    assert!(reviewer.revert("", &file, 0).await.unwrap_err().contains("changed since"));
    assert_eq!(reviewer.text(), text("my own", "B"));
    reviewer.revert("", &file, 1).await.unwrap();
    assert_eq!(reviewer.text(), text("my own", "b"));
}

#[tokio::test]
async fn undo_still_goes_back_whole_after_a_revert() {
    let reviewer = Reviewer::of_change(text("a", "b"), text("A", "B")).await;
    reviewer.revert("turn", &reviewer.files("turn").await[0], 0).await.unwrap();
    reviewer.engine.undo(1, UndoScope::Code, Selection::Whole).await.unwrap();
    assert_eq!(reviewer.text(), text("a", "b"));
}

#[tokio::test]
async fn undoing_a_later_prompt_does_not_bring_a_reverted_hunk_back() {
    let mut reviewer = Reviewer::of_change(text("a", "b"), text("A", "B")).await;
    reviewer.runs("echo more >> a.txt; touch a-lock.json b.txt").await;
    assert_eq!(reviewer.names("").await, ["a.txt", "b.txt", "a-lock.json"]);
    reviewer.revert("", &reviewer.files("").await[0], 0).await.unwrap();
    reviewer.engine.undo(2, UndoScope::Both, Selection::Whole).await.unwrap();
    assert_eq!(reviewer.text(), text("a", "B"));
    reviewer.engine.undo(1, UndoScope::Both, Selection::Whole).await.unwrap();
    assert_eq!(reviewer.text(), text("a", "b"));
}

#[tokio::test]
async fn a_revert_keeps_the_encoding_and_the_line_ends() {
    let forms: [fn(String) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| encoding_rs::GBK.encode(&text).0.into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| [text.as_bytes(), b"\xff"].concat(),
    ];
    let chinese = "// 统计文件的行数，并把结果写到标准输出";
    for form in forms {
        let reviewer = Reviewer::of_change(form(text(chinese, "b")), form(text("A\nA", "B"))).await;
        let file = reviewer.files("").await.remove(0);
        assert!(file.hunks[0].lines.iter().any(|line| line.text == chinese), "{file:?}");
        reviewer.revert("", &file, 0).await.unwrap();
        assert_eq!(reviewer.stage.get("a.txt"), form(text(chinese, "B")));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn against_a_ref_a_new_file_goes_a_deleted_one_returns_and_no_filter_runs() {
    use std::os::unix::fs::PermissionsExt;
    let stage = Stage::new();
    stage.put(".gitattributes", "a.txt text eol=crlf\n*.big filter=store\n");
    stage.put("a.txt", text("a", "b").replace('\n', "\r\n"));
    stage.put("data.big", "1\n");
    std::fs::set_permissions(stage.put("run.sh", "echo\n"), PermissionsExt::from_mode(0o755)).unwrap();
    stage.git_commit();
    // Before the launch, which runs `git status` in the background if it finds no filter.
    git(&stage, &["config", "filter.store.clean", "touch filtered; cat"]);
    git(&stage, &["config", "filter.store.required", "true"]);
    let reviewer = Reviewer::start(stage, Mode::Yolo).await;
    let stage = &reviewer.stage;
    stage.put("a.txt", text("A", "B").replace('\n', "\r\n"));
    stage.put("data.big", "2\n");
    stage.put("new.txt", "new\n");
    std::fs::remove_file(stage.path("run.sh")).unwrap();
    let files = reviewer.files("main").await;
    assert_eq!(Vec::from_iter(files.iter().map(|file| file.hunks.len())), [2, 0, 1, 1]);
    for index in [0, 3, 2] {
        reviewer.revert("main", &files[index], 0).await.unwrap();
    }
    assert_eq!(reviewer.text(), text("a", "B").replace('\n', "\r\n"));
    assert_eq!(stage.path("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert!(!stage.path("new.txt").exists() && !stage.path("filtered").exists());
    reviewer.engine.unrevert().await.unwrap();
    assert_eq!(stage.get("new.txt"), b"new\n");
}

#[tokio::test]
async fn comments_are_the_next_prompt_and_their_lines_stay_data() {
    let mut reviewer = Reviewer::of_change(text("a", "b"), text("see @private.txt", "B")).await;
    reviewer.stage.put("private.txt", "not for the model");
    let file = reviewer.files("").await.remove(0);
    let comment = |hunk: usize, sign, text: &str| Comment {
        path: file.path.clone(),
        lines: file.hunks[hunk].lines.iter().filter(|line| line.sign == sign).cloned().collect(),
        text: text.into(),
    };
    assert!(reviewer.engine.comment(vec![comment(0, Sign::Added, " ")]).await.is_err());
    let comments = vec![comment(0, Sign::Added, "Why?"), comment(1, Sign::Removed, "Keep this.")];
    reviewer.engine.comment(comments).await.unwrap();
    reviewer.end().await;
    let sent = reviewer.stage.requests().pop().unwrap().news();
    assert!(sent.contains("- a.txt:3: Why?\n- a.txt:20 (removed): Keep this."), "{sent}");
    assert!(sent.contains("+see @private.txt") && !sent.contains("not for the model"), "{sent}");
}

#[tokio::test]
async fn an_edited_plan_is_the_one_that_is_implemented() {
    for option in [0, 1] {
        let stage = Stage::new();
        stage.script([Reply::call("exit_plan_mode", json!({"plan": "Use spaces."}))]);
        let mut reviewer = Reviewer::start(stage, Mode::Plan).await;
        reviewer.engine.send("plan it");
        let asked = |event| match event {
            Event::Asked { id, question: Question::Choice { options, .. }, .. } => Some((id, options)),
            _ => None,
        };
        let (id, options) = reviewer.until(asked).await;
        assert!(options[option].takes_edit);
        reviewer.engine.answer(id, Answer::Edited { option, body: "Use tabs.".into() });
        for _ in 0..=option {
            reviewer.end().await;
        }
        let news = reviewer.stage.requests()[1].news();
        assert!(news.contains("Use tabs.") && !news.contains("Use spaces."), "{news}");
    }
}
