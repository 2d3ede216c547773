//! The `ask_user_question` tool.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Agent, Context, Output, Running};
use crate::agent::{Answer, Choice, Question};

#[derive(Deserialize)]
struct Asked {
    question: String,
    #[serde(default)]
    options: Vec<Choice>,
    #[serde(default)]
    multi_select: bool,
}

pub fn run(agent: Arc<Agent>, arguments: Value, context: Context) -> Running {
    Box::pin(async move {
        let questions = Vec::<Asked>::deserialize(&arguments["questions"])?;
        anyhow::ensure!((1..=8).contains(&questions.len()), "ask between 1 and 8 questions");
        let mut lines = Vec::new();
        for Asked { question: title, options, multi_select: multiple } in questions {
            let question = Question::Choice {
                title: title.clone(),
                body: String::new(),
                options: options.clone(),
                multiple,
                free_text: true,
            };
            let answer = match agent.ask(question, &context.cancel).await {
                Some(Answer::Chosen(indices)) => {
                    let labels = indices.iter().filter_map(|index| Some(options.get(*index)?.label.as_str()));
                    labels.collect::<Vec<_>>().join("; ")
                }
                Some(Answer::Text(words) | Answer::Refuse(words)) if !words.trim().is_empty() => words,
                _ => {
                    lines.push(format!("Q: {title}\nThe user chose not to answer."));
                    break;
                }
            };
            lines.push(format!("Q: {title}\nA: {answer}"));
        }
        Ok(Output::text(lines.join("\n\n")))
    })
}
