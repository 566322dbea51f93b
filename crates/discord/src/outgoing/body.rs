//! The body of a request that posts or edits a message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use serenity::builder::CreateAttachment;
use serenity::http::{Multipart, MultipartUpload, Request};
use serenity::model::id::UserId;
use turngate_gateway::ports::{Button, ButtonStyle, Outgoing};
use turngate_gateway::types::{Media, Outline};

/// Discord would otherwise fetch any address that the model writes, even a half-written one.
pub(super) const SUPPRESS_EMBEDS: u32 = 1 << 2;
const IS_VOICE_MESSAGE: u32 = 1 << 13;

/// An edit does not inherit `allowed_mentions`, so every body has them.
pub(super) fn body(text: &str, buttons: &[Button]) -> Value {
    const ROW: u8 = 1;
    const BUTTON: u8 = 2;
    const BUTTONS_IN_A_ROW: usize = 5;
    const GREY: u8 = 2;
    const GREEN: u8 = 3;
    const RED: u8 = 4;
    let mut body =
        json!({"content": text, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
    if !buttons.is_empty() {
        let button = |it: &Button| {
            let style = match it.style {
                ButtonStyle::Assent => GREEN,
                ButtonStyle::Refusal => RED,
                ButtonStyle::Plain | ButtonStyle::Round => GREY,
            };
            json!({"type": BUTTON, "style": style, "label": it.label, "custom_id": it.data})
        };
        let row = |row: &[Button]| json!({"type": ROW, "components": row.iter().map(button).collect::<Value>()});
        body["components"] = buttons.chunks(BUTTONS_IN_A_ROW).map(row).collect();
    }
    body
}

/// Discord notifies only those whom `allowed_mentions` lists, whoever else the text names.
pub(super) fn body_of_post(Outgoing { text, buttons, ping, .. }: Outgoing<'_>) -> Value {
    let Some(user) = ping.and_then(|person| person.user.as_str().parse::<UserId>().ok()) else {
        return body(text, buttons);
    };
    // On a line of its own, since a heading, a list or a quote counts only at the start of one.
    let mut body = body(&format!("<@{user}>\n{text}"), buttons);
    body["allowed_mentions"]["users"] = json!([user]);
    body
}

/// A voice message has no text, and [`with_body`] completes its one file.
pub(super) fn body_of_voice(Outline { duration, waveform }: &Outline) -> Value {
    let file =
        json!({"duration_secs": duration.as_secs_f64(), "waveform": STANDARD.encode(waveform)});
    json!({"flags": IS_VOICE_MESSAGE, "attachments": [file]})
}

pub(super) fn with_body<'a>(
    request: Request<'a>,
    body: &Value,
    file: Option<&Media>,
) -> Request<'a> {
    let Some(file) = file else { return request.body(Some(body.to_string().into())) };
    let bytes = file.bytes.to_vec();
    // The name goes into a header.
    let name = file.name.replace(|it: char| !it.is_alphanumeric() && !".-".contains(it), "_");
    let mut body = body.clone();
    let mut described = body["attachments"].get(0).cloned().unwrap_or_default();
    (described["id"], described["filename"]) = (0.into(), name.as_str().into());
    body["attachments"] = json!([described]);
    request.multipart(Some(Multipart {
        upload: MultipartUpload::Attachments(vec![CreateAttachment::bytes(bytes, name)]),
        fields: Vec::new(),
        payload_json: Some(body.to_string()),
    }))
}
