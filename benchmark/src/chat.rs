//! The chat routes' two ends, both DeepSeek's own code: request to prompt, and model output to events.

use deepseek_recipe::anthropic::MessagesRequest;
use deepseek_recipe::openai::{ChatCompletionRequest, ResponsesRequest};
use deepseek_recipe::request::{
    ConversationRequest, ConversionOptions, ModelVersion, ProtocolRequest, ReasoningContentBehavior,
};
use deepseek_recipe::response::{Accumulate, ProtocolResponse};
use deepseek_recipe::stream::{
    ChunkGenerator, InferenceChunk, InferenceFinishReason, PromptUsage, StreamProcessor,
};
use deepseek_recipe_encoding::PromptEncoding;
use deepseek_recipe_encoding::dsv4::DeepseekV4Encoding;
use deepseek_recipe_encoding::dsv41::DeepseekV41Encoding;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::reply::pieces;
use crate::{Reply, Request};

type Chunk<P> =
    <<<P as ProtocolRequest>::Response as ProtocolResponse>::ChunkGenerator as ChunkGenerator>::Chunk;

#[derive(Clone, Copy)]
pub enum Protocol {
    Completions,
    Messages,
    Responses,
}

impl Protocol {
    pub fn at(path: &str) -> Option<Protocol> {
        [
            ("/chat/completions", Self::Completions),
            ("/messages", Self::Messages),
            ("/responses", Self::Responses),
        ]
        .into_iter()
        .find_map(|(route, protocol)| path.ends_with(route).then_some(protocol))
    }
}

pub struct Chat {
    protocol: Protocol,
    pub picture_count: usize,
    pub model: String,
    pub prompt: String,
    pub converted: ConversationRequest,
}

impl Chat {
    /// Any model's name is accepted, and is Flash unless it says Pro. `strict` demands the reasoning back.
    pub fn validate(protocol: Protocol, json: Value, strict: bool) -> Result<Chat, String> {
        let model = json["model"].as_str().unwrap_or_default().to_owned();
        let pro = model.contains("v4-pro");
        let version = if pro { ModelVersion::DeepseekV4Pro } else { ModelVersion::DeepseekV41Flash };
        let reasoning =
            if strict { ReasoningContentBehavior::Reject } else { ReasoningContentBehavior::FillEmpty };
        let options = ConversionOptions::new()
            .with_model_alias(&model, version)
            .with_reasoning_content_behavior(reasoning);
        let converted = match protocol {
            Protocol::Completions => convert::<ChatCompletionRequest>(json, options),
            Protocol::Messages => convert::<MessagesRequest>(json, options),
            Protocol::Responses => convert::<ResponsesRequest>(json, options),
        }?;
        let rendered = if pro {
            DeepseekV4Encoding::new().render_conversation(&converted.conversation)
        } else {
            DeepseekV41Encoding::new().render_conversation(&converted.conversation)
        };
        Ok(Chat {
            protocol,
            picture_count: rendered.image_sources.len(),
            model,
            prompt: rendered.prompt,
            converted,
        })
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

        match self.protocol {
            Protocol::Completions => self.encode::<ChatCompletionRequest>(inference, request, reply),
            Protocol::Messages => self.encode::<MessagesRequest>(inference, request, reply),
            Protocol::Responses => self.encode::<ResponsesRequest>(inference, request, reply),
        }
    }

    fn encode<P: ProtocolRequest>(
        self,
        inference: Vec<InferenceChunk>,
        request: &Request,
        reply: &Reply,
    ) -> Vec<Vec<u8>>
    where
        Chunk<P>: Serialize + Send,
    {
        let id = format!("stand-in-{}", request.index);
        let generator = P::chunk_generator(&self.converted, id.clone(), self.model.clone());
        let processor = StreamProcessor::new(generator, self.converted.parsing_options);
        let chunks =
            processor.into_protocol_stream(futures_util::stream::iter(inference)).collect::<Vec<_>>();
        let chunks = chunks.now_or_never().expect("the input is ready").into_iter();
        let chunks = chunks.map(|chunk| chunk.expect("text needs no tokenizer"));
        if !self.converted.stream {
            let mut whole =
                P::Response::new(id, self.model, 0, request.tokens as usize, request.cached as usize);
            chunks.for_each(|chunk| whole.accumulate(chunk));
            return vec![serde_json::to_vec(&whole).expect("a response is JSON")];
        }
        let event = |chunk| {
            let name = P::Response::sse_event_name(&chunk).map(|name| format!("event: {name}\n"));
            let mut json = serde_json::to_value(chunk).expect("a chunk is JSON");
            if let Some(usage) = reply.usage.as_ref().filter(|_| json["usage"].is_object()) {
                json["usage"] = usage.clone();
            }
            format!("{}data: {json}\n\n", name.unwrap_or_default()).into_bytes()
        };
        let done = P::Response::sse_done_data().map(|data| format!("data: {data}\n\n").into_bytes());
        let mut events: Vec<_> = chunks.map(event).chain(done).collect();
        // A client may act on either closing event, so both leave at the moment that counts as the answer.
        if reply.pace > 0 && reply.fault.is_none() {
            let closing = events.split_off(events.len().saturating_sub(2));
            events.push(closing.concat());
        }
        events
    }
}

fn convert<P: ProtocolRequest + DeserializeOwned>(
    json: Value,
    options: ConversionOptions,
) -> Result<ConversationRequest, String> {
    let request: P = serde_json::from_value(json)
        .map_err(|error| format!("Failed to deserialize the request: {error}"))?;
    request.convert(options).map_err(|error| error.to_string())
}
