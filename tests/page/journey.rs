//! One task from the terminal to the page and back, at a desk and on a phone.

use serde_json::json;

use super::{Tunnel, in_browser, inspect, send};
use crate::harness::{Reply, Stage};
use crate::tui::window::{IDLE, Window};

const CART: &str = r#""""Totals for a shopping cart."""

from decimal import Decimal


def discounted(price: Decimal, percent: int) -> Decimal:
    return price - price * percent / 100


def shipping(weight: int) -> Decimal:
    if weight < 1000:
        return Decimal("4.90")
    return Decimal("9.90")


def total(items: list[Decimal], percent: int = 0) -> Decimal:
    return discounted(sum(items), percent)
"#;

const ANSWER: &str = "A coupon above 100% made the total negative. There are two changes in `shop/cart.py`:

1. `discounted` now **stops at zero**.
2. `total` rounds to whole cents.

```python
assert total([Decimal(\"20\")], percent=120) == 0  # was -4.00
```";

fn cart(stage: &Stage) -> String {
    String::from_utf8(stage.get("shop/cart.py")).unwrap()
}

fn script(stage: &Stage) {
    let edit =
        |old, new| ("edit", json!({"file_path": "shop/cart.py", "old_string": old, "new_string": new}));
    let command = "python3 -B shop/cart.py && git commit --dry-run -a --short";
    stage.script([
        Reply::calls([
            ("grep", json!({"pattern": "discount"})),
            ("read", json!({"file_path": "shop/cart.py"})),
        ])
        .reasoning("The discount has no floor, so it is probably in the cart."),
        Reply::calls([
            edit(
                "return price - price * percent / 100",
                "return max(price - price * percent / 100, Decimal(0))",
            ),
            edit(
                "return discounted(sum(items), percent)",
                "return round(discounted(sum(items), percent), 2)",
            ),
        ])
        .saying("The discount has no floor, so a large coupon goes below zero."),
        Reply::call(
            "bash",
            json!({"command": command, "description": "Check the module, and what would be committed"}),
        )
        .reasoning("Both edits are in, so check that the module still loads."),
        Reply::text(ANSWER),
    ]);
}

fn journey(size: &str, width: u32, height: u32) {
    in_browser(|stage, server, browser| {
        let shot = |name: &str| format!("{size}-{name}");
        stage.put("shop/cart.py", CART);
        stage.git_commit();
        stage.settings(json!({"permissions": {"allow": ["write-in-cwd"]}}));
        script(stage);
        let mut window = Window::open(stage, &[]);
        window.send("Coupons can make the total negative. Fix it.", "Esc refuse");
        window.hang_up().exit_code();

        // The browser comes through a tunnel, which is another origin, and so pairs anew.
        let tunnel = Tunnel::to(server.port);
        let link = stage.run(["serve", "pair"]).success().out;
        let link = link
            .split_whitespace()
            .last()
            .unwrap()
            .replace(&format!(":{}", server.port), &format!(":{}", tunnel.port));
        browser.resize(width, height).visit(&link).until(&format!("location.port == {}", tunnel.port));
        inspect(browser.see("#live", "Needs you").see("main", "Folder"), &shot("list"));
        browser.click("#live a", "Coupons can").see(".question", "git commit --dry-run");
        inspect(browser.see(".question", "The model says: Check the module"), &shot("approval"));
        browser
            .click(".question button", "Run once")
            .see("#entries", "stops at zero")
            .lose("main", "Run once");
        inspect(browser.see("#entries", "/undo").lose("#composer", "Stop"), &shot("answer"));

        inspect(browser.click("#head button", "Changes").see("#panel", "round(discounted"), &shot("review"));
        browser.click(".hunk:last-child summary", "Comment").press("Tab").write("Round half up.");
        browser.click(".hunk button", "Revert").lose("#panel", "max(price");
        assert!(!cart(stage).contains("max(") && cart(stage).contains("round("), "{}", cart(stage));

        // The comment outlasts the revert, and the line breaks while the model answers it.
        let release = stage.hold(Reply::text("It rounds half up now."));
        browser.click("#panel button", "Send comments").see("#activity", "for the model");
        assert!(stage.service().wait_for_request(5).news().contains("Round half up."));
        browser.click("#draft", "").write("A draft");
        tunnel.cut();
        browser.see("#offline", "Connecting again");
        release();
        while !stage.run(["ps"]).out.contains("idle") {}
        tunnel.mend();
        let shown =
            browser.see("#entries", "It rounds half up now.").lose("#offline", "Connecting").text("#entries");
        for said in ["Coupons can make", "stops at zero", "Round half up.", "It rounds half up now."] {
            assert_eq!(shown.matches(said).count(), 1, "{said}: {shown}");
        }
        assert_eq!(browser.evaluate("draft.value"), "A draft");

        browser.click("#head button", "Undo").see("#panel", "No file was changed.");
        browser.evaluate("turn.focus()");
        inspect(browser.press("ArrowDown").see("#panel", "revert shop/cart.py"), &shot("undo"));
        stage.expect_prefix_breaks(1);
        browser.click("#panel footer button", "Undo").see("#entries", "/redo");
        assert_eq!(cart(stage), CART);
        browser.until("draft.value === 'Coupons can make the total negative. Fix it.\\nA draft'");

        browser.evaluate("draft.value = ''");
        browser.click("#activity button", "Redo").see("#entries", "redo").lose("#activity", "Redo");
        assert_ne!(cart(stage), CART);
        browser.click("#head button", "Undo").see("#panel", "No file was changed.");
        browser.click("#panel footer button", "Undo").see("#activity", "Redo").until("draft.value !== ''");
        browser.click("#draft", "").write("/redo").until("draft.value === '/redo'");

        let mut window = Window::launch(stage, &["attach"]);
        window.see(IDLE).turn("From the terminal again");
        browser.see("#entries", "From the terminal again").evaluate("draft.value = ''");
        send(browser, "And from the page");
        window.see("And from the page");
    });
}

#[test]
fn a_task_goes_from_the_terminal_to_a_desktop_and_back() {
    journey("desktop", 1280, 800);
}

#[test]
fn a_task_goes_from_the_terminal_to_a_phone_and_back() {
    journey("phone", 390, 844);
}
