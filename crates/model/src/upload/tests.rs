use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use turngate_gateway::ports::{ModelRequest, Upload};
use turngate_gateway::types::{Content, FILE_PART_BYTES, FailureKind, Item, StoredFile};
use turngate_gateway::util::memory::MemoryBudget;

use crate::Format;
use crate::fake::{Fake, Letters, file, http, listen, read_request, request, write_response};

const FORMATS: [Format; 3] = [Format::Chat, Format::Responses, Format::Anthropic];

fn with_pdfs(text: &str, sizes: &[usize]) -> [Item; 1] {
    let media = sizes.iter().map(|size| file("f", "application/pdf", *size)).collect();
    [Item::User(Content { text: text.into(), media })]
}

#[tokio::test]
async fn files_of_any_size_arrive_whole_and_text_that_looks_like_a_placeholder_stays() {
    let sizes = [1, FILE_PART_BYTES - 1, FILE_PART_BYTES, 2 * FILE_PART_BYTES + 1];
    let text = "turngate-file-0000000000000 turngate-file-";
    for format in FORMATS {
        let fake = Fake::start(format, json!({}), |_, _| {}).await;
        let body = fake.ask(request(&with_pdfs(text, &sizes), &[]), &[]).await.1.to_string();
        assert!(body.contains(text));
        let strings: Vec<_> = body.split(['"', ',']).collect();
        for size in sizes {
            assert!(strings.contains(&&*BASE64_STANDARD.encode(vec![b'A'; size])), "{size}");
        }
    }
}

#[tokio::test]
async fn a_file_that_is_gone_fails_the_request_permanently() {
    let (_listener, endpoint) = listen(Format::Chat, "/v1").await;
    let gone = StoredFile { size: 2 * FILE_PART_BYTES, ..file("f", "image/png", 1) };
    let history = [Item::User(Content { text: "".into(), media: vec![gone] })];
    let model = crate::client(http(), endpoint);
    let failure = model.attempt(request(&history, &[]), &|_| {}).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Permanent, "{failure}");
}

#[tokio::test]
async fn the_room_is_free_once_the_body_is_sent_however_long_the_model_takes() {
    let (listener, endpoint) = listen(Format::Chat, "/v1").await;
    let budget = MemoryBudget::default();
    let upload = Upload::new(Arc::new(Letters), budget.reserve(500_000).await);
    let history = with_pdfs(&"word ".repeat(100_000), &[]);
    let request = ModelRequest { upload: Some(&upload), ..request(&history, &[]) };
    let model = crate::client(http(), endpoint);
    let provider = async {
        let mut connection = listener.accept().await.unwrap().0;
        read_request(&mut connection).await;
        assert_eq!(budget.in_use(), 0);
    };
    assert_eq!(budget.in_use(), 500_000);
    _ = tokio::join!(model.attempt(request, &|_| {}), provider);
}

#[tokio::test]
async fn a_request_with_files_follows_a_redirect_within_its_origin_only() {
    for (location, is_followed) in [("/moved", true), ("http://127.0.0.2:1/moved", false)] {
        let (listener, endpoint) = listen(Format::Chat, "/v1").await;
        let history = with_pdfs("look", &[1]);
        let model = crate::client(http(), endpoint);
        let provider = async {
            let mut connection = listener.accept().await.unwrap().0;
            let (_, first) = read_request(&mut connection).await;
            let response = format!("HTTP/1.1 307 X\r\nlocation: {location}\r\n\r\n");
            connection.write_all(response.as_bytes()).await.unwrap();
            drop(connection);
            if is_followed {
                let mut connection = listener.accept().await.unwrap().0;
                let (head, second) = read_request(&mut connection).await;
                assert!(head.starts_with("POST /moved ") && second == first);
                let reply: Value = json!({ "choices": [{ "message": { "content": "seen" } }] });
                write_response(&mut connection, 200, &reply.to_string()).await;
            }
        };
        let (reply, ()) = tokio::join!(model.attempt(request(&history, &[]), &|_| {}), provider);
        match reply {
            Ok(reply) => assert!(is_followed && reply.text == "seen"),
            Err(failure) => {
                assert!(!is_followed && failure.to_string().contains("307"), "{failure}");
            }
        }
    }
}
