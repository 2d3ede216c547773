//! The chat route's two ends, both DeepSeek's own code: request to prompt, and model output to events.

use deepseek_recipe::openai::ChatCompletionRequest;
use deepseek_recipe::request::{
    ConversationRequest, ConversionOptions, ModelVersion, ProtocolRequest, ReasoningContentBehavior,
};
use deepseek_recipe::stream::{InferenceChunk, InferenceFinishReason, PromptUsage, StreamProcessor};
use deepseek_recipe_encoding::PromptEncoding;
use deepseek_recipe_encoding::dsv4::DeepseekV4Encoding;
use deepseek_recipe_encoding::dsv41::DeepseekV41Encoding;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;

use crate::reply::pieces;
use crate::{Reply, Request};

pub struct Chat {
    pub model: String,
    pub prompt: String,
    pub converted: ConversationRequest,
}

impl Chat {
    /// Any model's name is accepted, and is Flash unless it says Pro. `strict` demands the reasoning back.
    pub fn validate(json: Value, strict: bool) -> Result<Chat, String> {
        let model = json["model"].as_str().unwrap_or_default().to_owned();
        let pro = model.contains("v4-pro");
        let version = if pro { ModelVersion::DeepseekV4Pro } else { ModelVersion::DeepseekV41Flash };
        let reasoning =
            if strict { ReasoningContentBehavior::Reject } else { ReasoningContentBehavior::FillEmpty };
        let options = ConversionOptions::new()
            .with_model_alias(&model, version)
            .with_reasoning_content_behavior(reasoning);
        let request: ChatCompletionRequest = serde_json::from_value(json)
            .map_err(|error| format!("Failed to deserialize the request: {error}"))?;
        let converted = request.convert(options).map_err(|error| error.to_string())?;
        let rendered = if pro {
            DeepseekV4Encoding::new().render_conversation(&converted.conversation)
        } else {
            DeepseekV41Encoding::new().render_conversation(&converted.conversation)
        };
        Ok(Chat { model, prompt: rendered.prompt, converted })
    }

    pub fn output(&self, reply: &Reply) -> String {
        let pro = self.converted.model_version == ModelVersion::DeepseekV4Pro;
        reply.output(self.converted.conversation.thinking_mode, pro)
    }

    pub fn events(self, request: &Request, reply: &Reply, output: &str) -> Vec<Vec<u8>> {
        let prompt_usage = PromptUsage {
            prompt_tokens: request.tokens as usize,
            prompt_cache_hit_tokens: request.cached as usize,
        };
        let mut inference = vec![InferenceChunk::Ready { system_fingerprint: None, prompt_usage }];
        // The end of the reasoning is one token, so it is never split.
        let (thought, rest) = output.split_at(output.find("</think>").unwrap_or(output.len()));
        let (close, answer) = rest.split_at(rest.len().min("</think>".len()));
        let tokens = pieces(thought, 4).chain(pieces(close, 8)).chain(pieces(answer, 4));
        inference
            .extend(tokens.map(|token| InferenceChunk::Text { content: token.to_owned(), token_count: 1 }));
        let finish_reason =
            if reply.cut_off { InferenceFinishReason::Length } else { InferenceFinishReason::Stop };
        inference.push(InferenceChunk::Finish { finish_reason });

        let generator =
            ChatCompletionRequest::chunk_generator(&self.converted, "stand-in".into(), self.model);
        let processor = StreamProcessor::new(generator, self.converted.parsing_options);
        let chunks =
            processor.into_protocol_stream(futures_util::stream::iter(inference)).collect::<Vec<_>>();
        let event = |chunk| {
            let mut json = serde_json::to_value(chunk).expect("a chunk is JSON");
            if let Some(usage) = reply.usage.as_ref().filter(|_| json["usage"].is_object()) {
                json["usage"] = usage.clone();
            }
            format!("data: {json}\n\n").into_bytes()
        };
        let chunks = chunks.now_or_never().expect("the input is ready").into_iter();
        chunks
            .map(|chunk| event(chunk.expect("text needs no tokenizer")))
            .chain([b"data: [DONE]\n\n".to_vec()])
            .collect()
    }
}
