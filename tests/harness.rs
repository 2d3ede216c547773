//! The benchmark's stage, plus the two checks that every test gets: DeepSeek's validator accepted each
//! request, and each prompt extends the one before it.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

#[allow(unused_imports, reason = "one place for tests to import from")]
pub use deepcode_benchmark::{Reply, Request, Run, Service, has};

#[cfg(target_os = "linux")]
#[track_caller]
pub fn has_user_namespaces() -> bool {
    let unshared = std::process::Command::new("unshare").args(["-rm", "true"]).output();
    has("user namespaces", unshared.is_ok_and(|output| output.status.success()))
}

/// Whether `.ci/windows` runs the tests.
pub fn is_under_wine() -> bool {
    ["WINEPREFIX", "DEEPCODE_TEST_BINARY"].iter().all(|name| std::env::var_os(name).is_some())
}

/// An absolute path as the tested binary spells it. Wine's drive `Z:` is this machine's root.
pub fn native(path: &Path) -> String {
    let path = path.display();
    if is_under_wine() { format!("Z:{path}").replace('/', "\\") } else { path.to_string() }
}

/// The default mode depends on the machine, so a test of something else fixes it. A later `--mode` wins.
pub fn asking<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    if flags.contains(&"-y") { flags.to_vec() } else { [&["--mode", "ask"], flags].concat() }
}

pub struct Stage {
    stage: deepcode_benchmark::Stage,
    allowed_breaks: AtomicUsize,
}

impl Stage {
    pub fn new() -> Self {
        // `.ci/windows` and `.ci/arm` name a script that runs their build in an emulator.
        let binary =
            std::env::var_os("DEEPCODE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_deepcode").into());
        Self { stage: deepcode_benchmark::Stage::new(binary), allowed_breaks: 0.into() }
    }

    /// Holds back the reply to the next request that is not scripted, until the returned closure is called.
    pub fn hold(&self, reply: Reply) -> impl FnOnce() + use<> {
        let (release, released) = std::sync::mpsc::channel::<()>();
        let held = std::sync::Mutex::new(Some((reply, released)));
        self.service().respond(move |_| {
            let held = held.lock().unwrap().take();
            held.map_or(Reply::text("Done."), |(reply, released)| {
                let _ = released.recv();
                reply
            })
        });
        move || drop(release)
    }

    /// Allows up to `count` requests that change what an earlier one sent.
    pub fn expect_prefix_breaks(&self, count: usize) {
        self.allowed_breaks.store(count, Ordering::Relaxed);
    }
}

impl std::ops::Deref for Stage {
    type Target = deepcode_benchmark::Stage;

    fn deref(&self) -> &Self::Target {
        &self.stage
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let rejections = self.service().rejections();
        if std::thread::panicking() {
            return rejections.iter().for_each(|rejection| eprintln!("the validator refused: {rejection}"));
        }
        assert!(rejections.is_empty(), "the validator refused: {rejections:#?}");
        let breaks = self.service().prefix_breaks();
        assert!(breaks.len() <= *self.allowed_breaks.get_mut(), "the prefix broke:\n{}", breaks.join("\n"));
    }
}

/// A new folder that is neither in a project nor in `/tmp`, where the checkout itself may lie.
#[cfg(unix)]
pub fn unwritable_in_the_sandbox() -> tempfile::TempDir {
    tempfile::tempdir_in("/var/tmp").unwrap()
}
