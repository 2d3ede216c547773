//! Real Chromium, driven as a person would drive it, over the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

/// The middle of the visible thing with this selector and text, once nothing is in the way of a click there.
/// A frame is drawn first, since that is when the page scrolls to follow what has grown.
const TARGET: &str = "async (selector, text) => {
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    const all = [...document.querySelectorAll(selector)];
    const found = all.find((it) => it.checkVisibility() && (it.ariaLabel ?? it.textContent).includes(text));
    found?.scrollIntoView({block: 'nearest'});
    const box = found?.getBoundingClientRect();
    const point = box && {x: box.x + box.width / 2, y: box.y + box.height / 2};
    return point && found.contains(document.elementFromPoint(point.x, point.y)) && point;
}";

pub struct Browser {
    /// What the page has reported: exceptions, console messages and requests.
    pub events: Vec<Value>,
    process: Child,
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
    session: Option<String>,
    last_id: u64,
    _profile: TempDir,
}

impl Browser {
    /// Only in a network namespace with nothing but loopback, since Chromium calls home.
    pub fn launch() -> Self {
        let routes = std::fs::read_to_string("/proc/thread-self/net/route").expect("this is Linux");
        assert!(routes.lines().count() <= 1, "a browser must not run with the network in reach");
        let profile = TempDir::new().expect("the temp folder is writable");
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args([
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--no-proxy-server",
                "--remote-debugging-pipe",
            ])
            .args(["--disable-background-networking", "--disable-dev-shm-usage", "--hide-scrollbars"])
            .arg("--blink-settings=primaryPointerType=4,primaryHoverType=2")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .env("HOME", profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("sh starts");
        let commands = process.stdin.take().expect("it is piped");
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut browser = Self {
            events: Vec::new(),
            process,
            commands,
            replies,
            session: None,
            last_id: 0,
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = attached["sessionId"].as_str().map(str::to_owned);
        for domain in ["Runtime", "Log", "Network", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1280, 800);
        browser
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        self.session.iter().for_each(|session| command["sessionId"] = json!(session));
        self.commands.write_all(format!("{command}\0").as_bytes()).expect("Chromium runs");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).expect("Chromium runs");
            bytes.pop();
            let mut message: Value = serde_json::from_slice(&bytes).expect("Chromium runs");
            match message["id"] == self.last_id {
                true if message["error"].is_null() => return Ok(message["result"].take()),
                true => return Err(message["error"].take()),
                false => self.events.push(message),
            }
        }
    }

    /// A narrow one is a phone, with a touch screen.
    pub fn resize(&mut self, width: u32, height: u32) -> &mut Self {
        let is_phone = width < 600;
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self.call("Emulation.setTouchEmulationEnabled", json!({"enabled": is_phone}));
        self
    }

    pub fn visit(&mut self, url: &str) -> &mut Self {
        self.call("Page.navigate", json!({"url": url}));
        self
    }

    /// Null if it throws, or the page is being replaced.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.try_call("Runtime.evaluate", params).unwrap_or_default()["result"]["value"].take()
    }

    /// Waits until the expression is neither false nor null, and gives its value.
    #[track_caller]
    pub fn until(&mut self, expression: &str) -> Value {
        let started = Instant::now();
        loop {
            match self.evaluate(expression) {
                Value::Null | Value::Bool(false) => std::thread::sleep(Duration::from_millis(5)),
                value => return value,
            }
            if started.elapsed() > PATIENCE {
                panic!("waited in vain for {expression}:\n{}\n{:#?}", self.text("body"), self.errors());
            }
        }
    }

    /// As it is shown.
    pub fn text(&mut self, selector: &str) -> String {
        self.evaluate(&text_of(selector)).as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn see(&mut self, selector: &str, text: &str) -> &mut Self {
        self.until(&format!("{}.includes({})", text_of(selector), json!(text)));
        self
    }

    #[track_caller]
    pub fn lose(&mut self, selector: &str, text: &str) -> &mut Self {
        self.until(&format!("!{}.includes({})", text_of(selector), json!(text)));
        self
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) -> &mut Self {
        let point = self.target(selector, text);
        self.click_at(&point)
    }

    /// Waits until it can be clicked, and gives the place.
    #[track_caller]
    pub fn target(&mut self, selector: &str, text: &str) -> Value {
        self.until(&format!("({TARGET})({}, {})", json!(selector), json!(text)))
    }

    pub fn click_at(&mut self, point: &Value) -> &mut Self {
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({"type": kind, "x": point["x"], "y": point["y"], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
        self
    }

    /// Into whatever has the focus.
    pub fn write(&mut self, text: &str) -> &mut Self {
        self.call("Input.insertText", json!({"text": text}));
        self
    }

    pub fn press(&mut self, key: &str) -> &mut Self {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            "Escape" => (27, ""),
            "ArrowUp" => (38, ""),
            "ArrowDown" => (40, ""),
            _ => panic!("no key {key}"),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
        self
    }

    /// As a PNG.
    pub fn screenshot(&mut self) -> Vec<u8> {
        let shot = self.call("Page.captureScreenshot", json!({}));
        BASE64_STANDARD.decode(shot["data"].as_str().unwrap_or_default()).expect("it is base64")
    }

    /// Exceptions, and breaches of the content security policy.
    pub fn errors(&self) -> Vec<String> {
        let is_error = |event: &&Value| {
            let entry = &event["params"]["entry"];
            event["method"] == "Runtime.exceptionThrown"
                || (entry["level"] == "error" && entry["source"] != "network")
        };
        self.events.iter().filter(is_error).map(|event| event["params"].to_string()).collect()
    }
}

fn text_of(selector: &str) -> String {
    let shown = "filter((it) => it.checkVisibility()).map((it) => it.innerText).join('\\n')";
    format!("[...document.querySelectorAll({})].{shown}", json!(selector))
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.commands.write_all(b"{\"id\":0,\"method\":\"Browser.close\"}\0");
        let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        let _ = self.process.wait();
    }
}
