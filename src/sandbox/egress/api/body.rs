//! Whether a request's JSON asks for inference and nothing else.
//!
//! Every field and every `type` must be one that is listed here, from the SDKs of Anthropic, OpenAI
//! and Google. So whatever a provider adds is refused until it is known to fetch no address, run no
//! tool and open nothing stored. Names are in snake case, and Google's camel case is read as that.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value};

use super::calls::Allowed;

/// The fields of one kind of object.
struct Fields {
    /// Their values are the client's own data, or only tune the answer.
    inert: &'static str,
    /// Their values are looked into.
    nested: &'static str,
}

const REQUEST: Fields = Fields {
    inert: "anthropic_version audio_end_ms background best_of cache_control chat_template_kwargs \
        client_metadata compaction content_index context_management echo event_id frequency_penalty \
        function_call generate generation_config include inference_geo input_audio_format item_id \
        labels logit_bias logprobs max_completion_tokens max_output_tokens max_tokens \
        max_tool_calls metadata min_p modalities n output_audio_format output_config output_format \
        output_modalities parallel_tool_calls personality presence_penalty previous_item_id \
        prompt_cache_key prompt_cache_retention reasoning reasoning_effort repetition_penalty \
        response_format safety_identifier safety_settings seed service_tier speed stop \
        stop_sequences store stream stream_id stream_options suffix temperature text thinking \
        tool_choice tool_config top_k top_logprobs top_p truncation turn_detection user verbosity",
    nested: "audio contents functions generate_content_request input instructions item messages \
        prediction prompt prompt_cache_options response session system system_instruction tools voice",
};

/// Of messages, their parts, and tools.
const PART: Fields = Fields {
    inert: "acknowledged_safety_checks action actions allowed_callers annotations args arguments \
        behavior cache_control call_id caller citations clear_at computer_use configs context \
        defer_loading description detail display_height display_height_px display_name \
        display_number display_width display_width_px eager_input_streaming enable_zoom \
        encrypted_content filename format index input_examples input_schema \
        internal_chat_message_metadata_passthrough is_error logprobs max_characters \
        max_output_length media_resolution media_type mime_type mode name namespace operation \
        outcome output_config output_schema parameters parameters_json_schema parsed \
        parsed_arguments pending_safety_checks phase prewarm prompt_cache_breakpoint reasoning \
        reasoning_content refusal response_json_schema role signature speed state_changes status \
        stderr stdout strict summary tabs text thinking thought thought_signature title \
        tool_call_id tool_name tool_use_id toolset_name transcript transcription transformations \
        ttl turn_detection video_metadata",
    nested: "add audio content custom definition environment extra_content file function \
        function_call function_declarations function_response google inline_data input input_audio \
        output parts reasoning_details reference remove replace source tool tool_calls tool_changes \
        tools voice",
};

/// These hold a request, where other fields hold parts of one.
const REQUESTS: [&str; 4] = ["", "generate_content_request", "response", "session"];

/// Without the dates that some end in. The tools among them are run by the client.
const TYPES: &str = "additional_tools apply_patch apply_patch_call apply_patch_call_output base64 \
    bash browser_state browser_toolset compaction compaction_trigger computer computer_call \
    computer_call_output computer_screenshot computer_toolset computer_use_preview \
    configuration_update content custom custom_tool_call custom_tool_call_output document file \
    function function_call function_call_output image image_url input_audio input_file input_image \
    input_text local local_shell local_shell_call local_shell_call_output memory message namespace \
    output_text reasoning reasoning.encrypted reasoning.summary reasoning.text reasoning_text \
    redacted_thinking refusal search_result server_tool_use shell shell_call shell_call_output text \
    text_editor thinking tool_addition tool_definition tool_reference tool_removal tool_result \
    tool_search_call tool_search_output tool_use \
    conversation.item.create conversation.item.delete conversation.item.truncate \
    input_audio_buffer.append input_audio_buffer.clear input_audio_buffer.commit realtime \
    response.cancel response.create response.steer session.update";

/// Parts of the names of models that reach the web with no tool in the request.
const BROWSING_MODELS: [&str; 5] = ["search", ":online", "@preset", "compound", "sonar"];

/// The names that keep `request` from passing, as `--api-allow` takes them. It may continue
/// `own_responses`, which its own connection generated.
pub fn refused_names(
    request: &Map<String, Value>,
    allowed: &Allowed,
    own_responses: &HashSet<String>,
) -> BTreeSet<String> {
    let mut inspection = Inspection { allowed, own_responses, refused: BTreeSet::new() };
    inspection.object("", request);
    inspection.refused
}

struct Inspection<'a> {
    allowed: &'a Allowed,
    own_responses: &'a HashSet<String>,
    refused: BTreeSet<String>,
}

impl Inspection<'_> {
    fn value(&mut self, field: &str, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.value(field, item)),
            Value::Object(object) => self.object(field, object),
            _ => {}
        }
    }

    /// `parent` is the field that holds the object, and empty for the request itself.
    fn object(&mut self, parent: &str, object: &Map<String, Value>) {
        let text = |name| object.get(name).and_then(Value::as_str);
        let kind = text("type").map(undated);
        if let Some(kind) = kind
            && !is_among(TYPES, kind)
            && (kind, text("execution")) != ("tool_search", Some("client"))
        {
            // A tool that is allowed brings the records of its calls along.
            let tool = kind.strip_suffix("_call").or(kind.strip_suffix("_tool_result"));
            self.refuse(tool.unwrap_or(kind));
            if !REQUESTS.contains(&parent) && !object.contains_key("role") {
                return;
            }
        }
        let fields = if REQUESTS.contains(&parent) { &REQUEST } else { &PART };
        for (name, value) in object {
            if value.is_null() || value.as_array().is_some_and(Vec::is_empty) {
                continue;
            }
            let (field, text) = (snake_case(name), value.as_str());
            let is_inline = text.is_some_and(|text| text.starts_with("data:"));
            let passes = match (parent, &*field) {
                (_, "type") => text.is_some(),
                (_, "model") => self.model(text),
                (_, "execution") => text == Some("client"),
                (_, "previous_response_id") => {
                    text.is_some_and(|id| self.own_responses.contains(id))
                }
                (_, "id") => is_label(parent, kind, object),
                (_, "url" | "audio_url") => is_inline,
                (_, "image_url") if !value.is_object() => is_inline,
                // Gateways take an address in place of base64.
                (_, "file_data") | ("input_audio", "data") => {
                    is_inline || text.is_some_and(|text| !text.contains(':'))
                }
                (_, "audio" | "file" | "input_audio")
                    if text.is_some_and(|it| it.contains(':')) =>
                {
                    is_inline
                }
                (_, "data") => text.is_some(),
                // The arguments, results and schemas of the client's own tools.
                ("content", "input")
                | ("function_response" | "function_declarations", "response") => true,
                _ if is_among(fields.nested, &field) || field == "image_url" => {
                    self.value(&field, value);
                    true
                }
                _ => is_among(fields.inert, &field),
            };
            if !passes {
                self.refuse(name);
            }
        }
    }

    fn model(&mut self, name: Option<&str>) -> bool {
        let browses =
            |name: &&str| BROWSING_MODELS.iter().any(|it| name.to_lowercase().contains(it));
        name.filter(browses).inspect(|name| self.refuse(name));
        name.is_some()
    }

    fn refuse(&mut self, name: &str) {
        if !self.allowed.has_name(name) {
            self.refused.insert(name.into());
        }
    }
}

/// Whether an `id` only labels what the request itself holds. Any other names something stored.
fn is_label(parent: &str, kind: Option<&str>, object: &Map<String, Value>) -> bool {
    let sealed = object.get("encrypted_content").and_then(Value::as_str);
    match (parent, kind) {
        (_, Some("reasoning" | "compaction")) => sealed.is_some_and(|it| !it.is_empty()),
        ("content" | "input" | "item" | "reasoning_details", kind) => kind.is_some(),
        _ => matches!(parent, "function_call" | "function_response" | "tool_calls"),
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// `bash` for `bash_20250124`.
fn undated(kind: &str) -> &str {
    let is_date = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    kind.rsplit_once('_').filter(|(_, last)| is_date(last)).map_or(kind, |(name, _)| name)
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        snake.extend(letter.is_ascii_uppercase().then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

#[cfg(test)]
mod tests;
