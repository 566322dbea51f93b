//! The file that a message, a quote or a block holds.

use serde_json::Value;
use turngate_gateway::types::{Attachment, MAX_PICTURE_BYTES};

use super::text;

/// Each key with its file's usual name and type. An animation also poses as a document.
const FILES: [(&str, &str, &str); 7] = [
    ("animation", "animation", "video/mp4"),
    ("voice", "voice", "audio/ogg"),
    ("voice_note", "voice", "audio/ogg"),
    ("audio", "audio", "audio/mpeg"),
    ("video", "video", "video/mp4"),
    ("video_note", "video message", "video/mp4"),
    ("document", "file", ""),
];

/// What a bot cannot fetch, and what to call it.
const UNREADABLE: [(&str, &str); 3] =
    [("paid_media", "paid media"), ("story", "story"), ("reply_to_story", "story")];

/// Transcription services go by the extension, and know neither `.oga` nor `.opus`.
const AUDIO_EXTENSIONS: [(&str, &[&str]); 6] = [
    (".flac", &["audio/flac", "audio/x-flac"]),
    (".m4a", &["audio/mp4", "audio/m4a", "audio/x-m4a"]),
    (".mp3", &["audio/mpeg", "audio/mp3"]),
    (".ogg", &["audio/ogg", "audio/opus", "audio/x-opus+ogg", "audio/x-vorbis+ogg"]),
    (".wav", &["audio/wav", "audio/x-wav", "audio/vnd.wave"]),
    (".webm", &["audio/webm"]),
];

pub(super) fn of(holder: &Value) -> Vec<Attachment> {
    let sizes = holder.get("photo").or(holder.get("live_photo").map(|it| &it["photo"]));
    let photo =
        sizes.map(|it| file(best_size(it).unwrap_or(&Value::Null), "photo.jpg", "image/jpeg"));
    let other =
        || FILES.iter().find_map(|(key, name, mime)| Some(file(holder.get(key)?, name, mime)));
    let unreadable = UNREADABLE.iter().filter(|(key, _)| holder.get(key).is_some());
    let mute_sticker = holder.get("sticker").filter(|it| text(&it["emoji"]).is_empty());
    (photo.or_else(other).into_iter())
        .chain(unreadable.map(|(_, name)| Attachment::unreadable(*name)))
        .chain(mute_sticker.map(|_| Attachment::unreadable("sticker")))
        .collect()
}

fn best_size(sizes: &Value) -> Option<&Value> {
    let fits = |size: &&Value| size["file_size"].as_u64().unwrap_or(0) <= MAX_PICTURE_BYTES as u64;
    let sizes = sizes.as_array()?;
    sizes.iter().filter(fits).max_by_key(|size| size["width"].as_u64()).or(sizes.first())
}

fn file(file: &Value, usual_name: &str, usual_mime: &str) -> Attachment {
    let mime = file["mime_type"].as_str().unwrap_or(usual_mime);
    let mut name = file["file_name"].as_str().unwrap_or(usual_name).to_owned();
    let extension = AUDIO_EXTENSIONS.iter().find(|(_, mimes)| mimes.contains(&mime));
    if let Some((extension, _)) = extension
        && !name.ends_with(extension)
    {
        name.push_str(extension);
    }
    let size = file["file_size"].as_u64().unwrap_or(0);
    Attachment { name, mime: mime.into(), size, source: text(&file["file_id"]).into() }
}
