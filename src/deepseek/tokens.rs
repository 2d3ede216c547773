//! Estimates tokens without a tokenizer. The service's own count replaces the estimate after each reply.

use super::{Message, Picture};

/// The markup around a message or a call.
const FRAME: u64 = 6;
const CALL_FRAME: u64 = 30;

/// DeepSeek's rule of thumb: 0.3 tokens for an English character and 0.6 for a Chinese one.
pub fn estimate_text(text: &str) -> u64 {
    // A Chinese character has three bytes, so each byte past the first adds half of the difference.
    let (characters, bytes) = (text.chars().count() as u64, text.len() as u64);
    (characters * 6 + (bytes - characters) * 3).div_ceil(20)
}

pub fn estimate_tokens(message: &Message) -> u64 {
    match message {
        Message::User { text, pictures } | Message::Tool { text, pictures, .. } => {
            FRAME + estimate_text(text) + pictures.iter().map(picture_tokens).sum::<u64>()
        }
        Message::Assistant { text, reasoning, calls } => {
            let calls: u64 = calls.iter().map(|call| CALL_FRAME + estimate_text(&call.arguments)).sum();
            FRAME + estimate_text(text) + estimate_text(reasoning) + calls
        }
    }
}

/// A token for each cell of a 42-pixel grid and each row's end; small and large pictures are rescaled.
fn picture_tokens(picture: &Picture) -> u64 {
    let cells = |side: u32| u64::from(side.div_ceil(42));
    (cells(picture.height) * (cells(picture.width) + 1) + 2).clamp(184, 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_follow_the_published_figures() {
        assert_eq!(estimate_text(&"a".repeat(100)), 30);
        assert_eq!(estimate_text(&"好".repeat(100)), 60);
        for (width, height, tokens) in
            [(10, 10, 184), (1280, 720, 578), (1302, 1302, 994), (2048, 2048, 1024)]
        {
            let picture = Picture { file: String::new(), mime: String::new(), width, height, bytes: 0 };
            assert_eq!(picture_tokens(&picture), tokens);
        }
    }
}
