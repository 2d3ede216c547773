//! The regions of a conversation's page, and its head.

use maud::{Markup, html};

use super::{Icon, composer, icon};
use crate::present::feed::agents::Agent;
use crate::present::language::t;
use crate::present::text::clean;
use crate::web::actions::Action;

pub fn frame(thread: &str, is_live: bool) -> Markup {
    html! {
        header #head {}
        div #transcript tabindex="0" role="region" aria-label=(t!("Transcript", "对话记录")) {
            div.column {
                div #earlier {}
                // A screen reader is told of finished entries, and not of each word or second.
                div #entries role="log" {}
                div #answer .markdown { div #answered {} div #answering {} }
                div #activity {}
                div #plan {}
                div #agents {}
                div #questions aria-live="assertive" {}
            }
        }
        div #dock .column {
            @if is_live {
                div #queue {}
                (composer::reply(thread))
                div #status {}
            } @else {
                div.stored.buttons {
                    span.spread.detail { (t!("This conversation is not running.", "此对话未在运行。")) }
                    button.primary type="button" data-do=(Action::Resume) { (t!("Resume", "恢复")) }
                }
            }
        }
    }
}

pub fn head(title: &str, place: &str, is_live: bool) -> Markup {
    let button = |action: Action, picture, label: String, hint: String| {
        html! { button.quiet type="button" title=(hint) data-do=(action) { (icon(picture)) span { (label) } } }
    };
    html! {
        (super::back())
        div.spread { h1 { (title) } small { (clean(place)) } }
        @if is_live {
            (button(Action::Review { scope: String::new(), file: None }, Icon::Changes, t!("Changes", "改动"), "/diff".into()))
            (button(Action::Preview { turn: None }, Icon::Undo, t!("Undo", "撤销"), "/undo".into()))
        }
        (button(Action::Fork, Icon::Fork, t!("Fork", "分叉"), "/fork".into()))
        @if is_live {
            details.menu {
                summary.button.quiet { (icon(Icon::Power)) span { (t!("End", "结束")) } }
                div {
                    p { (t!("This stops its work and its jobs, in a terminal too. You can resume it later.", "这会停止它的工作和后台任务，终端中的也一样。之后可以恢复。")) }
                    button type="button" data-do=(Action::End) { (t!("End the conversation", "结束对话")) }
                }
            }
        }
    }
}

pub fn earlier(is_cut: bool, has_more: bool) -> Markup {
    html! {
        @if has_more {
            button.quiet type="button" data-do=(Action::Earlier) { (t!("Show earlier", "显示更早的内容")) }
        } @else if is_cut {
            small { (t!("The earliest part is too long to show; /export saves all of it.", "最早的部分过长，未显示；/export 可保存全部内容。")) }
        }
    }
}

pub fn background(call: &str) -> Markup {
    html! {
        div.row { div { button.quiet.aside type="button" data-do=(Action::Background { call: call.to_owned() }) {
            (t!("Move to the background", "转入后台"))
        } } }
    }
}

pub fn redo() -> Markup {
    html! { div.row { div { button.quiet.aside type="button" data-do=(Action::Redo) { (t!("Redo", "重做")) } } } }
}

/// Each opens its transcript.
pub fn agents(agents: &[Agent]) -> Markup {
    html! {
        @for agent in agents {
            button.quiet type="button" data-do=(Action::Watch { agent: agent.id.clone() }) { (clean(&agent.title)) " ›" }
        }
    }
}

pub fn agent(title: &str) -> Markup {
    html! { (super::panel_head(title)) div.body { div #agent-entries {} div #agent-activity {} } }
}
