//! Puts the engine's questions to the user. Whatever is not a clear yes is a refusal.

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::v1::schema::{
    self as acp, PermissionOption, PermissionOptionKind as Weight, ToolCallContent, ToolCallStatus,
    ToolCallUpdateFields,
};
use serde_json::{Value, json};

use super::Editor;
use super::calls::{changes, describe, fenced};
use crate::protocol::{Answer, Call, Choice, FileDiff, Part, Question, Text, Verdict};

const ASK_IN_WORDS: &str = "(The editor takes no typed answer here. Ask in your reply, and end your turn.)";

pub async fn ask(editor: &Editor, asker: Option<String>, question: Question) -> Answer {
    let has_forms = editor.can.elicitation.as_ref().is_some_and(|it| it.supports_form());
    let answer = match question {
        Question::Approval { call, parts, diff, always } => {
            approve(
                editor,
                describe(editor, &call, asker.as_deref()),
                details(editor, &call, &parts, diff),
                &always,
            )
            .await
        }
        // A form's message is plain text, which would not do for a plan.
        Question::Choice { title, body, options, multiple, free_text }
            if has_forms && free_text && body.is_empty() =>
        {
            fill_in(editor, &title, &options, multiple).await
        }
        Question::Choice { options, .. } if options.is_empty() => Some(Answer::Refuse(ASK_IN_WORDS.into())),
        Question::Choice { title, body, options, .. } => {
            pick(editor, title.to_string(), body.to_string(), &options).await
        }
    };
    answer.unwrap_or(Answer::Refuse(String::new()))
}

/// The whole of what is to be approved, since a title may be cut, and why it needs approval.
fn details(editor: &Editor, call: &Call, parts: &[Part], diff: Option<FileDiff>) -> Vec<ToolCallContent> {
    if let Some(diff) = diff {
        return changes(editor, &diff);
    }
    let command = call.arguments["command"].as_str().filter(|_| call.name == "bash");
    let mut lines =
        vec![command.map_or_else(|| format!("{:#}", call.arguments), str::to_owned), String::new()];
    lines.extend(parts.iter().filter(|part| part.verdict != Verdict::Allow).map(|part| {
        let lasting = if part.undoable { "" } else { "; cannot be undone" };
        format!("# {}: {}{lasting}", part.text, Text::join(&part.reasons, ", "))
    }));
    lines.extend(call.reason().map(|reason| format!("# The model says: {reason}")));
    vec![fenced(&lines.join("\n")).into()]
}

async fn approve(
    editor: &Editor,
    call: acp::ToolCall,
    content: Vec<ToolCallContent>,
    always: &[String],
) -> Option<Answer> {
    let mut offers = vec![("allow".to_owned(), "Allow".to_owned(), Answer::Allow)];
    for (index, rule) in always.iter().enumerate() {
        let id = |kind: &str| if index == 0 { kind.to_owned() } else { format!("{kind}-{}", index + 1) };
        // First, since a client that goes by the kind takes the first of each.
        offers.extend([
            (id("always"), format!("Always allow {rule}"), Answer::AlwaysRule(index)),
            (
                id("conversation"),
                format!("Allow {rule} for this conversation"),
                Answer::ConversationRule(index),
            ),
        ]);
    }
    let options = offers.iter().map(|(id, label, answer)| {
        let weight = if *answer == Answer::Allow { Weight::AllowOnce } else { Weight::AllowAlways };
        PermissionOption::new(id.clone(), label, weight)
    });
    let options = options.chain([PermissionOption::new("refuse", "Refuse", Weight::RejectOnce)]).collect();
    let chosen = request(editor, call.content(content), options).await?;
    offers.into_iter().find(|(id, ..)| *id == chosen).map(|(.., answer)| answer)
}

/// A choice, as the options of a permission request.
async fn pick(editor: &Editor, title: String, body: String, choices: &[Choice]) -> Option<Answer> {
    let offered = || choices.iter().enumerate().filter(|(_, choice)| !choice.starts_conversation);
    let options = offered()
        .map(|(index, choice)| PermissionOption::new(index.to_string(), label(choice), Weight::AllowOnce));
    let options =
        options.chain([PermissionOption::new("none", "None of these", Weight::RejectOnce)]).collect();
    let id = format!("question_{}", uuid::Uuid::new_v4().simple());
    let content = Vec::from_iter((!body.is_empty()).then(|| ToolCallContent::from(body)));
    let call = acp::ToolCall::new(id.clone(), title).content(content);
    editor.update(acp::SessionUpdate::ToolCall(call.clone()));
    let _ends = Ending(editor, id);
    let chosen = request(editor, call, options).await?;
    offered().find(|(index, _)| index.to_string() == chosen).map(|(index, _)| Answer::Chosen(vec![index]))
}

/// Ends the call that stands for a question, even if the question is withdrawn.
struct Ending<'a>(&'a Editor, String);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let ended = ToolCallUpdateFields::new().status(ToolCallStatus::Completed);
        self.0.update(acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(self.1.clone(), ended)));
    }
}

/// The id of the option that was selected.
async fn request(editor: &Editor, call: acp::ToolCall, options: Vec<PermissionOption>) -> Option<String> {
    let request = acp::RequestPermissionRequest::new(editor.session.clone(), call.into(), options);
    match editor.connection.send_request(request).block_task().await.ok()?.outcome {
        acp::RequestPermissionOutcome::Selected(selected) => Some(selected.option_id.to_string()),
        _ => None,
    }
}

/// A choice that may be several options, or the user's own words, as a form.
async fn fill_in(editor: &Editor, title: &str, choices: &[Choice], multiple: bool) -> Option<Answer> {
    let labels: Vec<String> = choices.iter().map(label).collect();
    let one = json!({"type": "string", "enum": labels});
    let mut properties = json!({"words": {"type": "string", "title": "In your own words"}});
    if !labels.is_empty() {
        properties["choice"] = if multiple { json!({"type": "array", "items": one}) } else { one };
    }
    let form = json!({
        "mode": "form",
        "sessionId": editor.session,
        "message": title,
        "requestedSchema": {"type": "object", "properties": properties},
    });
    let request = UntypedMessage::new("elicitation/create", form).ok()?;
    let response = editor.connection.send_request(request).block_task().await.ok()?;
    let filled = (response["action"] == "accept").then_some(&response["content"])?;
    let chosen = filled["choice"].as_array().map_or(std::slice::from_ref(&filled["choice"]), Vec::as_slice);
    let said: Vec<&str> = chosen
        .iter()
        .chain([&filled["words"]])
        .filter_map(Value::as_str)
        .filter(|text| !text.trim().is_empty())
        .collect();
    Some(Answer::Text(said.join("; ")))
}

fn label(choice: &Choice) -> String {
    match &*choice.description {
        "" => choice.label.to_string(),
        description => format!("{} ({description})", choice.label),
    }
}
