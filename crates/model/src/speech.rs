//! OpenAI's `/audio/speech`, and its imitations.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ogg::PacketReader;
use serde_json::json;
use turngate_gateway::ports::{AudioFormat, Speaker};
use turngate_gateway::types::{Failure, Media, Outline, VoiceNote, sniff_type};
use turngate_gateway::util::body::read_capped;
use url::Url;

use crate::{Endpoint, failure, http};

/// Discord takes 10 MB from any bot.
const MAX_AUDIO_BYTES: usize = 8 << 20;
/// Opus counts its samples at this rate, whatever the sound's own is.
const OPUS_SAMPLES_PER_SECOND: u64 = 48_000;
const MAX_LEVELS: usize = 256;
/// Five packets of the usual 20 ms. Discord draws ten levels a second at most.
const MIN_PACKETS_PER_LEVEL: usize = 5;

/// `http` must have no timeouts of its own: the gateway limits the wait.
pub fn speaker(http: reqwest::Client, endpoint: Endpoint, voice: String) -> Arc<dyn Speaker> {
    let url = http::below(&endpoint.base_url, "audio/speech");
    Arc::new(Speech { api: http::Api::new(http, &endpoint), url, name: endpoint.name, voice })
}

struct Speech {
    api: http::Api,
    url: Url,
    name: String,
    voice: String,
}

#[async_trait]
impl Speaker for Speech {
    async fn speak(&self, text: &str, format: AudioFormat) -> Result<VoiceNote, Failure> {
        let spoken = self.request(text, format).await.and_then(voice_note);
        spoken.map_err(|failure| http::in_audio_section(failure, "speech"))
    }
}

impl Speech {
    async fn request(&self, text: &str, format: AudioFormat) -> Result<Vec<u8>, Failure> {
        let format = match format {
            AudioFormat::Opus => "opus",
            AudioFormat::Mp3 => "mp3",
        };
        let body = json!({
            "model": self.name, "voice": self.voice, "input": text, "response_format": format,
        });
        let response =
            http::successful(self.api.post(self.url.clone()).json(&body).send().await).await?;
        let announced = response.content_length();
        read_capped(response.bytes_stream(), announced, MAX_AUDIO_BYTES).await.map_err(http::broken)
    }
}

/// Servers mislabel what they send, so only the bytes count.
fn voice_note(bytes: Vec<u8>) -> Result<VoiceNote, Failure> {
    if bytes.len() > MAX_AUDIO_BYTES {
        return Err(failure::unreadable("its audio is over 8 MiB"));
    }
    let outline = outline(&bytes);
    let kind = match outline {
        Some(_) => Some(("audio/ogg", "ogg")),
        None if is_mpeg_frame(&bytes) => Some(("audio/mpeg", "mp3")),
        None => sniff_type(&bytes).filter(|(mime, _)| mime.starts_with("audio/")),
    };
    let (mime, extension) = kind.ok_or_else(|| failure::unreadable("it is no audio"))?;
    Ok(VoiceNote { audio: Media::new(&format!("voice.{extension}"), mime, bytes), outline })
}

/// Layer III of any MPEG version. `infer` knows only that for 32 kHz and more, and speech has less.
fn is_mpeg_frame(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, second, ..] if second & 0xe6 == 0xe2)
}

/// None for anything but Opus in Ogg. A packet's size stands in for its loudness.
fn outline(bytes: &[u8]) -> Option<Outline> {
    // The reader would look for a page through all of a file of another kind.
    let mut reader = PacketReader::new(Cursor::new(bytes.starts_with(b"OggS").then_some(bytes)?));
    let mut packets = std::iter::from_fn(|| reader.read_packet().ok()?);
    packets.next().filter(|head| head.data.starts_with(b"OpusHead"))?;
    let (mut sizes, mut samples) = (Vec::new(), 0);
    // The second packet holds the tags.
    for packet in packets.skip(1) {
        sizes.push(packet.data.len());
        samples = packet.absgp_page();
    }
    let per_level = sizes.len().div_ceil(MAX_LEVELS).max(MIN_PACKETS_PER_LEVEL);
    let levels: Vec<usize> =
        sizes.chunks(per_level).map(|it| it.iter().sum::<usize>() / it.len()).collect();
    let loudest = *levels.iter().max()?;
    let scaled = |level: &usize| u8::try_from(level * 255 / loudest.max(1)).unwrap_or(u8::MAX);
    Some(Outline {
        duration: Duration::from_millis(samples / (OPUS_SAMPLES_PER_SECOND / 1000)),
        waveform: levels.iter().map(scaled).collect(),
    })
}

#[cfg(test)]
mod tests {
    use ogg::{PacketWriteEndInfo, PacketWriter};

    use super::*;

    fn ogg(head: &[u8], packets: u64) -> Vec<u8> {
        let mut writer = PacketWriter::new(Vec::new());
        for header in [head, b"OpusTags"] {
            writer.write_packet(header.to_vec(), 1, PacketWriteEndInfo::EndPage, 0).unwrap();
        }
        for number in 1..=packets {
            let sound = vec![0; if number <= packets / 2 { 10 } else { 100 }];
            writer.write_packet(sound, 1, PacketWriteEndInfo::EndPage, number * 960).unwrap();
        }
        writer.into_inner()
    }

    #[test]
    fn opus_gives_its_length_and_a_waveform_that_discord_takes() {
        for (packets, seconds, levels) in [(100, 2, 20), (15_000, 300, 255)] {
            let outline = voice_note(ogg(b"OpusHead", packets)).unwrap().outline.unwrap();
            assert_eq!((outline.duration.as_secs(), outline.waveform.len()), (seconds, levels));
            assert_eq!((outline.waveform[0], outline.waveform[levels - 1]), (25, 255));
        }
    }

    #[test]
    fn the_bytes_say_what_it_is() {
        let wav = b"RIFF\0\0\0\0WAVEfmt ".to_vec();
        for (bytes, name, is_playable) in [
            (ogg(b"OpusHead", 10), "voice.ogg", true),
            (ogg(b"\x01vorbis", 10), "voice.ogg", false),
            (b"ID3\x04\0".to_vec(), "voice.mp3", true),
            (b"\xff\xf3\x84\xc4".to_vec(), "voice.mp3", true),
            (wav, "voice.wav", false),
        ] {
            let note = voice_note(bytes).unwrap();
            assert_eq!((&*note.audio.name, note.is_playable()), (name, is_playable));
        }
        for other in [&b""[..], b"{\"error\": 1}", b"<html>", &vec![0xff; MAX_AUDIO_BYTES + 1]] {
            assert!(voice_note(other.to_vec()).is_err());
        }
    }
}
