//! The page, in real Chromium. Memory is the server's.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use deepcode_benchmark::{Browser, Reply, Server};
use serde_json::json;

use super::case::{Case, Input, Interface, Trial, case, nothing};
use super::history::{ID, LONG, MANY};
use crate::timing::inputs;
use crate::timing::session::{PROMPT, THE_END};
use crate::timing::usage::{Sample, peak_megabytes};

const PAGE: &[Interface] = &[Interface::Page];

static LINES: Input = Input { unit: "lines", sizes: &[500, 5000], prepare: nothing };

pub static CASES: &[Case] = &[
    case("page-attach", PAGE, &LONG, attach).within(500_000, Some(500.0), None),
    case("page-stored", PAGE, &LONG, |trial| Page::open(trial).load(&format!("c/{ID}"), "#entries", THE_END)),
    case("page-event", PAGE, &LONG, |trial| answer(trial, &["-f", ID], String::new())).within(
        500_000,
        Some(50.0),
        None,
    ),
    case("page-list", PAGE, &MANY, |trial| Page::open(trial).load("", "#stored", PROMPT)),
    case("page-cost", PAGE, &MANY, |trial| Page::open(trial).load("usage", "main", "By project")),
    case("page-answer", PAGE, &LINES, |trial| answer(trial, &[], inputs::markdown(trial.size))),
    case("page-review", PAGE, &LINES, |trial| panel(trial, "Changes")),
    case("page-undo", PAGE, &LINES, |trial| panel(trial, "Undo")),
    case("page-approval", PAGE, &LINES, approval),
];

struct Page<'a> {
    browser: Browser,
    server: Server<'a>,
}

impl<'a> Page<'a> {
    fn open(trial: &Trial<'a>) -> Self {
        let (server, mut browser) = (Server::start(trial.stage, &[]), Browser::launch());
        browser.visit(&server.link).see("main", "Folder");
        Self { browser, server }
    }

    /// Starts a conversation in the background, and gives the path of its page.
    fn begin(&self, trial: &Trial, flags: &[&str]) -> Result<String> {
        trial.stage.run([flags, &["--bg", PROMPT]].concat()).success();
        Ok(format!("c/{}", self.server.live().pop().context("no conversation is live")?))
    }

    /// From the start of a visit until the text is drawn.
    fn load(&mut self, path: &str, selector: &str, text: &str) -> Result<Sample> {
        self.browser.visit("about:blank").until("location.href === 'about:blank'");
        self.browser.call("Page.addScriptToEvaluateOnNewDocument", json!({"source": watch(selector, text)}));
        let started = now()?;
        self.browser.visit(&self.server.url(path));
        self.since(started)
    }

    fn since(&mut self, started: f64) -> Result<Sample> {
        let drawn = self.browser.until("window.drawn").as_f64().context("the page gave no time")?;
        Ok(Sample { ms: drawn - started, mb: peak_megabytes(self.server.process.id()) })
    }
}

/// Has the page note the time at which the text is there and laid out.
fn watch(selector: &str, text: &str) -> String {
    format!(
        "new MutationObserver((_, observer) => {{
            if (!document.querySelector({})?.textContent.includes({})) return;
            observer.disconnect();
            document.body.getBoundingClientRect();
            window.drawn = Date.now();
        }}).observe(document, {{childList: true, subtree: true}})",
        json!(selector),
        json!(text)
    )
}

fn now() -> Result<f64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64() * 1e3)
}

fn attach(trial: &Trial) -> Result<Sample> {
    let mut page = Page::open(trial);
    trial.stage.service().respond(|_| Reply::text("Attached."));
    let path = page.begin(trial, &["-f", ID])?;
    page.browser.see("#live", "idle");
    page.load(&path, "#entries", "Attached.")
}

/// From the sending of a whole answer until the page has its last word.
fn answer(trial: &Trial, flags: &[&str], text: String) -> Result<Sample> {
    let (mut page, service) = (Page::open(trial), trial.stage.service());
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    service.forget();
    service.respond(move |_| {
        let _ = released.lock().map(|released| released.recv());
        Reply::text(format!("{text}\nThe last word."))
    });
    let path = page.begin(trial, flags)?;
    service.wait_for_request(1);
    page.browser.visit(&page.server.url(&path)).see("#activity", "for the model");
    page.browser.evaluate(&watch("#transcript", "The last word."));
    drop(release);
    page.browser.until("window.drawn");
    page.since(now()? - service.answered(0).context("no answer was sent")?.elapsed().as_secs_f64() * 1e3)
}

/// Has the model write a new file, and gives its name.
fn script_a_write(trial: &Trial) -> String {
    let (name, content) = (format!("totals{}.py", trial.fresh()), inputs::lines_of_source(trial.size));
    trial.stage.service().respond(|_| Reply::text(THE_END));
    trial.stage.script([Reply::call("write", json!({"file_path": name, "content": content}))]);
    name
}

/// From a click on this button until its panel shows the file.
fn panel(trial: &Trial, button: &str) -> Result<Sample> {
    let (mut page, name) = (Page::open(trial), script_a_write(trial));
    let path = page.begin(trial, &["-y"])?;
    page.browser.visit(&page.server.url(&path)).see("#entries", THE_END).evaluate(&watch("#panel", &name));
    let point = page.browser.target("#head button", button);
    let started = now()?;
    page.browser.click_at(&point);
    page.since(started)
}

/// From allowing the write until the page has the model's answer to it.
fn approval(trial: &Trial) -> Result<Sample> {
    let (mut page, name) = (Page::open(trial), script_a_write(trial));
    let path = page.begin(trial, &["--mode", "ask"])?;
    page.browser.visit(&page.server.url(&path)).see(".question", &name).evaluate(&watch("#entries", THE_END));
    // A new question ignores clicks for a moment, on purpose.
    let point = page.browser.target(".question button", "Apply");
    let started = now()?;
    page.browser.click_at(&point);
    page.since(started)
}
