//! A terminal of 120 by 40 that answers queries, and knows when each change reached it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, Term};
use alacritty_terminal::vte::ansi::{NamedColor, Processor, Rgb};
use anyhow::{Context, Result, bail};

use super::isolation::check;
use super::{PATIENCE, millis};
use crate::process::tail;

const COLUMNS: u16 = 120;
const ROWS: u16 = 40;

pub struct Terminal {
    line: Arc<File>,
    shared: Arc<(Mutex<Screen>, Condvar)>,
}

struct Screen {
    emulator: Term<Answers>,
    bytes: usize,
    changed: Instant,
    closed: bool,
}

struct Answers(Arc<File>);

impl EventListener for Answers {
    fn send_event(&self, event: Event) {
        let answer = match event {
            Event::PtyWrite(text) => text,
            Event::ColorRequest(index, spell) => {
                let level = if index == NamedColor::Background as usize { 0 } else { 255 };
                spell(Rgb { r: level, g: level, b: level })
            }
            _ => return,
        };
        // The program may have left.
        let _ = (&*self.0).write_all(answer.as_bytes());
    }
}

impl Screen {
    fn text(&self) -> String {
        self.emulator.grid().display_iter().map(|cell| cell.c).collect()
    }
}

impl Terminal {
    /// Also gives the program's end of the line.
    pub fn open() -> Result<(Terminal, File)> {
        let size = libc::winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: the pointers outlive the call, which makes two descriptors that nothing else owns.
        let [ours, theirs] = unsafe {
            check(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), &size))?;
            [ours, theirs].map(|end| File::from_raw_fd(end))
        };
        // Unlike the originals, copies are not inherited.
        let (line, theirs) = (Arc::new(ours.try_clone()?), theirs.try_clone()?);
        let size = TermSize::new(COLUMNS.into(), ROWS.into());
        let emulator = Term::new(Config::default(), &size, Answers(line.clone()));
        let screen = Screen { emulator, bytes: 0, changed: Instant::now(), closed: false };
        let shared = Arc::new((Mutex::new(screen), Condvar::new()));
        let reader = Terminal { line: line.clone(), shared: shared.clone() };
        thread::spawn(move || reader.read_to_end());
        Ok((Terminal { line, shared }, theirs))
    }

    fn read_to_end(&self) {
        let (mut parser, mut bytes): (Processor, _) = (Processor::new(), vec![0; 1 << 16]);
        while let Ok(count @ 1..) = (&*self.line).read(&mut bytes) {
            let (now, mut screen) = (Instant::now(), self.screen());
            parser.advance(&mut screen.emulator, &bytes[..count]);
            screen.bytes += count;
            screen.changed = now;
            self.shared.1.notify_all();
        }
        self.screen().closed = true;
        self.shared.1.notify_all();
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.shared.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn text(&self) -> String {
        self.screen().text()
    }

    pub fn bytes_received(&self) -> usize {
        self.screen().bytes
    }

    pub fn press(&self, keys: &str) -> Result<()> {
        Ok((&*self.line).write_all(keys.as_bytes())?)
    }

    /// Types a line, and pauses so that Enter is not taken for part of a paste. Gives the time of that Enter.
    pub fn send(&self, text: &str) -> Result<Instant> {
        self.press(text)?;
        thread::sleep(Duration::from_millis(250));
        let entered = Instant::now();
        self.press("\r").map(|()| entered)
    }

    fn watch(&self, limit: Duration, wanted: impl Fn(&str) -> bool) -> Option<Instant> {
        let waiting = |screen: &mut Screen| !screen.closed && !wanted(&screen.text());
        let (screen, _) = self.shared.1.wait_timeout_while(self.screen(), limit, waiting).ok()?;
        wanted(&screen.text()).then_some(screen.changed)
    }

    /// When the output came that put `text` on the screen.
    pub fn see(&self, text: &str) -> Result<Instant> {
        self.see_more_than(0, text)
    }

    fn see_more_than(&self, times: usize, text: &str) -> Result<Instant> {
        self.watch(PATIENCE, |screen| screen.matches(text).count() > times).with_context(|| {
            format!("the screen never showed {text:?}: {}", tail(self.text().replace("  ", "").as_str()))
        })
    }

    /// Milliseconds from pressing `keys` until `text` shows anew. It may be there already, as an earlier run's title.
    pub fn time(&self, keys: &str, text: &str) -> Result<f64> {
        let (before, pressed) = (self.text().matches(text).count(), Instant::now());
        self.press(keys)?;
        Ok(millis(self.see_more_than(before, text)? - pressed))
    }

    /// Presses a key until the program shows it, and gives the time of that. Leaves the draft empty.
    pub fn first_key(&self) -> Result<Instant> {
        const KEY: &str = "ж";
        let began = Instant::now();
        let shown = loop {
            if began.elapsed() > PATIENCE || self.screen().closed {
                bail!("it never took a key: {}", tail(&self.text().replace("  ", "")));
            }
            if self.echoes() {
                thread::sleep(Duration::from_micros(500));
                continue;
            }
            self.press(KEY)?;
            if let Some(shown) = self.watch(Duration::from_millis(50), |screen| screen.contains(KEY)) {
                break shown;
            }
        };
        // Presses that were still on their way show late, so the draft must stay empty for a moment.
        while self.watch(Duration::from_millis(150), |screen| screen.contains(KEY)).is_some()
            && began.elapsed() < PATIENCE
        {
            self.press("\x7f")?;
            thread::sleep(Duration::from_millis(20));
        }
        Ok(shown)
    }

    /// Until a program takes the terminal over, the kernel shows keys itself.
    fn echoes(&self) -> bool {
        // SAFETY: all zeros is a valid value, and it outlives the call.
        unsafe {
            let mut modes: libc::termios = std::mem::zeroed();
            libc::tcgetattr(self.line.as_raw_fd(), &mut modes);
            modes.c_lflag & libc::ECHO != 0
        }
    }
}
