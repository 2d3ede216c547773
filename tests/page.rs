//! `deepcode serve`, and its page in real Chromium. Each test has a network namespace with nothing but loopback.
#![cfg(target_os = "linux")]

mod composer;
mod journey;
mod safety;
mod transcript;

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use deepcode_benchmark::{Browser, Server};
use serde_json::json;

use crate::harness::{Stage, has, is_under_wine};

/// The namespace is this thread's alone, and that of all that it starts.
fn isolated(test: impl FnOnce(&Stage) + Send) {
    // Wine's server makes the sockets, in the one namespace that `.ci/windows` gives all tests.
    if is_under_wine() {
        return test(&Stage::new());
    }
    // SAFETY: it takes no pointer.
    let inside = || match unsafe { libc::unshare(libc::CLONE_NEWNET) } {
        0 => {
            let raised = std::process::Command::new("ip").args(["link", "set", "lo", "up"]).status();
            assert!(raised.unwrap().success());
            test(&Stage::new());
            true
        }
        _ => false,
    };
    let ran = std::thread::scope(|scope| scope.spawn(inside).join());
    has("root, for a network namespace", ran.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
}

/// With a paired browser at the first page. Nothing in the page may throw, or breach its policy.
fn in_browser(test: impl FnOnce(&Stage, &Server, &mut Browser) + Send) {
    if !has("chromium", which::which("chromium").is_ok()) {
        return;
    }
    isolated(|stage| {
        let (server, mut browser) = (Server::start(stage, &[]), Browser::launch());
        browser.visit(&server.link).see("main", "Folder");
        test(stage, &server, &mut browser);
        assert_eq!(browser.errors(), [""; 0]);
    });
}

/// With the button, as on a phone.
#[track_caller]
fn send<'a>(browser: &'a mut Browser, text: &str) -> &'a mut Browser {
    browser.click("#draft", "").write(text).click("#composer .primary", "");
    browser.until(&format!("document.querySelector('#draft')?.value !== {}", json!(text)));
    browser
}

/// Checks the page as it stands: it fits the screen, and axe finds nothing against keyboards, screen readers or
/// weak eyes. With `SCREENSHOTS` set to a folder, it also saves a picture there.
#[track_caller]
fn inspect(browser: &mut Browser, name: &str) {
    browser.until("document.getAnimations().every((it) => it.animationName !== 'arrive')");
    if let Some(folder) = std::env::var_os("SCREENSHOTS") {
        let shorten = r"(it) => { it.textContent = it.textContent.replace(/^\S*\/work/, '~/work') }";
        browser.evaluate(&format!("document.querySelectorAll('#head small').forEach({shorten})"));
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), browser.screenshot())
            .unwrap();
    }
    let wide = "[...document.querySelectorAll('html, main, #transcript, .body')].filter((it) => it.scrollWidth > it.clientWidth)";
    assert_eq!(
        browser.evaluate(&format!("{wide}.map((it) => it.id || it.tagName)")),
        json!([]),
        "{name} is too wide"
    );
    let axe = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/lib/node_modules/axe-core/axe.min.js");
    let axe = std::fs::read_to_string(axe);
    if has("axe-core, from .ci/setup", axe.is_ok()) {
        if browser.evaluate("typeof axe") == "undefined" {
            browser.evaluate(&axe.unwrap());
        }
        let run = "axe.run({runOnly: ['wcag2a', 'wcag2aa', 'wcag21aa'], preload: false})
            .then((it) => it.violations.flatMap(({id, nodes}) => nodes.map((node) => `${id}: ${node.html}`)))";
        assert_eq!(browser.evaluate(run), json!([]), "{name}");
    }
}

/// Forwards another port to the server's, as SSH would, and can drop what it carries.
struct Tunnel {
    port: u16,
    /// `None` while it is down.
    carried: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Tunnel {
    fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tunnel =
            Self { port: listener.local_addr().unwrap().port(), carried: Arc::new(Some(Vec::new()).into()) };
        let carried = tunnel.carried.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut carried = carried.lock().unwrap();
                let (Some(carried), Ok(far)) = (&mut *carried, TcpStream::connect(("127.0.0.1", target)))
                else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
                carried.push(near);
            }
        });
        tunnel
    }

    fn cut(&self) {
        self.carried
            .lock()
            .unwrap()
            .take()
            .iter()
            .flatten()
            .for_each(|near| drop(near.shutdown(Shutdown::Both)));
    }

    fn mend(&self) {
        *self.carried.lock().unwrap() = Some(Vec::new());
    }
}
