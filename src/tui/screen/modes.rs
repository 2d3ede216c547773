//! Switches the terminal's modes on, and off again whatever happens.

use std::io::{self, Write, stdout};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange,
    KeyboardEnhancementFlags, PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::Print;
use crossterm::terminal::{
    self, EnableLineWrap, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use parking_lot::Mutex;

use crate::workspace::process;

static ENTERED: AtomicBool = AtomicBool::new(false);
static FULL_SCREEN: AtomicBool = AtomicBool::new(false);
static TITLED: AtomicBool = AtomicBool::new(false);
/// Held while the line's settings are written, so that the keyboard's thread cannot bring raw mode back.
static LINE: Mutex<()> = Mutex::new(());

pub fn enter() -> io::Result<()> {
    static HOOK: Once = Once::new();
    HOOK.call_once(restore_on_panic);
    // First, because in the background this stops us until `fg`, before anything is written.
    terminal::enable_raw_mode()?;
    ENTERED.store(true, SeqCst);
    // A terminal ignores the modes that it lacks, and the Windows console refuses them.
    let _ = queue!(stdout(), EnableBracketedPaste);
    let _ = queue!(stdout(), EnableFocusChange);
    let _ =
        queue!(stdout(), PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES));
    let _ = stdout().flush();
    Ok(())
}

pub fn are_entered() -> bool {
    ENTERED.load(SeqCst)
}

/// Errors are ignored: the terminal may be gone.
pub fn restore() {
    if !ENTERED.swap(false, SeqCst) {
        return;
    }
    let _ = full_screen(false);
    title(None);
    let _ = execute!(stdout(), PopKeyboardEnhancementFlags);
    let _ = execute!(stdout(), DisableBracketedPaste);
    let _ = execute!(stdout(), DisableFocusChange, EnableLineWrap, cursor::Show, EndSynchronizedUpdate);
    let _line = LINE.lock();
    let _ = terminal::disable_raw_mode();
}

/// crossterm reads 1 KB for each announcement of input, and would leave the rest until the next key.
/// Returns whether there is any.
pub fn announce_unread_input() -> bool {
    let _line = LINE.lock();
    process::announce_unread_input()
}

pub fn full_screen(on: bool) -> io::Result<()> {
    match (FULL_SCREEN.swap(on, SeqCst), on) {
        (false, true) => execute!(stdout(), EnterAlternateScreen, cursor::MoveTo(0, 0)),
        (true, false) => execute!(stdout(), LeaveAlternateScreen),
        _ => Ok(()),
    }
}

/// `None` brings back the title that the window had.
pub fn title(text: Option<&str>) {
    if TITLED.swap(text.is_some(), SeqCst) {
        let _ = execute!(stdout(), Print("\x1b[23;0t"));
    }
    if let Some(text) = text {
        let _ = execute!(stdout(), Print("\x1b[22;0t"), terminal::SetTitle(text));
    }
}

fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
    }));
}
