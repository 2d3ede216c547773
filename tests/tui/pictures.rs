//! Getting a picture into the draft.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::window::{Window, ctrl, news};
use crate::harness::Stage;

fn put_picture(stage: &Stage, name: &str) -> String {
    let path = stage.path(name);
    image::RgbImage::from_fn(64, 48, |x, _| image::Rgb([200, x as u8, 0])).save(&path).unwrap();
    path.display().to_string()
}

#[track_caller]
fn assert_sent(stage: &Stage) {
    let pictures = stage.requests().last().unwrap().pictures();
    let sent = image::load_from_memory(&pictures[0]).unwrap().into_rgb8();
    assert_eq!((pictures.len(), sent.dimensions(), sent.get_pixel(9, 9).0), (1, (64, 48), [200, 9, 0]));
}

struct Helper(Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

#[test]
fn ctrl_v_takes_a_picture_or_text_from_a_real_x11_clipboard() {
    if !["Xvfb", "xclip"].iter().all(|name| crate::harness::has(name, which::which(name).is_ok())) {
        return;
    }
    let stage = Stage::new();
    let mut server = stage.program("Xvfb");
    server
        .args(["-displayfd", "1", "-noreset", "-nolisten", "tcp"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut server = Helper(server.spawn().unwrap());
    let number = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    stage.env("DISPLAY", format!(":{number}"));
    let offer = |kind: &str, file: &str| {
        let mut owner = stage.program("xclip");
        owner
            .args(["-quiet", "-selection", "clipboard", "-t", kind, file])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let owner = Helper(owner.spawn().unwrap());
        let offered = || {
            stage.program("xclip").args(["-o", "-selection", "clipboard", "-t", "TARGETS"]).output().unwrap()
        };
        crate::engine::wait_until(|| String::from_utf8_lossy(&offered().stdout).contains(kind));
        owner
    };

    let _picture = offer("image/png", &put_picture(&stage, "shot.png"));
    let mut window = Window::open(&stage, &[]);
    window.press(&ctrl('v')).see("[clipboard-1 64x48 1 KB]").press(&ctrl('x')).lose("64x48");
    window.press("\x1bv").see("64x48").turn("What is this?").see("[pictures: 1]");
    assert_sent(&stage);

    let _text = offer("UTF8_STRING", stage.put("words.txt", "just words").to_str().unwrap());
    window.press(&ctrl('v')).see("» just words");
}

#[test]
fn a_dragged_picture_is_attached_even_if_enter_follows_at_once() {
    let stage = Stage::new();
    let path = put_picture(&stage, "my shot.png");
    Window::open(&stage, &[]).press("Look").paste(&format!("'{path}' ")).turn("");
    assert_sent(&stage);
    assert!(news(&stage).contains("Look"));
}

#[test]
fn undo_gives_a_prompt_back_with_its_pictures_at_full_size_and_in_order() {
    let stage = Stage::new();
    let (wide, small) = (stage.path("wide.png"), put_picture(&stage, "small.png"));
    image::RgbImage::new(3_000, 100).save(&wide).unwrap();
    image::RgbImage::new(20, 20).save(stage.path("named.png")).unwrap();
    stage.expect_prefix_breaks(1);
    let mut window = Window::open(&stage, &[]);
    window.paste(&format!("{} {small}", wide.display())).turn("Is @named.png alike?");
    image::RgbImage::new(30, 30).save(stage.path("named.png")).unwrap();
    window.send("/undo", "No file").send("", "  undo ").turn(" Again");
    let [first, second] = &stage.requests()[..] else { panic!("not two requests") };
    assert!(second.pictures().len() == 3 && first.pictures()[..2] == second.pictures()[..2]);
    assert!(second.news().contains("30x30") && !second.news().contains("20x20"), "a named one is read anew");
    assert!(second.news().contains("3000x100, shown at"), "{}", second.news());

    window.send("/undo", "No file").send("", "» Is @named.png").send("/redo", "  redo ").turn("Plain");
    assert_eq!(stage.requests()[2].pictures().len(), 3, "the command took the pictures' place too");
}

#[test]
fn a_bad_picture_or_no_clipboard_says_so_and_keeps_the_draft() {
    let stage = Stage::new();
    let path = stage.put("broken.png", "not a picture");
    let mut window = Window::open(&stage, &[]);
    window.press("Look").paste(path.to_str().unwrap()).press("\r").see("✗ ").see("broken.png");
    if cfg!(target_os = "linux") {
        window.press(&ctrl('v')).press(" here").see("cannot read the clipboard").see("» Look here");
    }
    assert!(stage.requests().is_empty());
}
