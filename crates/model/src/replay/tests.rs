use serde_json::json;

use super::*;
use crate::Format;
use crate::blocks::Kept;
use crate::fake::{Fake, answer, request, user};
use crate::http::origin;

#[tokio::test]
async fn refused_data_passes_once_and_is_then_left_out() {
    let fake = Fake::start(Format::Responses, json!({}), |_, _| {}).await;
    let reply = |sealed: &str| {
        let reasoning = json!({ "type": "reasoning", "encrypted_content": sealed });
        let kept = Kept { prefix: None, blocks: vec![reasoning, json!({ "type": "message" })] };
        let provider =
            kept.store(&origin("responses", &fake.endpoint.base_url, &fake.endpoint.name));
        Reply { text: "Hello".into(), provider, ..Reply::default() }
    };
    let errors = [
        json!({ "code": "invalid_encrypted_content", "message": "It could not be verified." }),
        json!({ "message": "messages.1.content.0: Invalid `signature` in `thinking` block" }),
        json!({ "message": "The block is bound to a different conversation." }),
    ];
    for error in errors {
        let (model, refusal) = (fake.model(), json!({ "error": error }).to_string());
        let ask = async |history: &[Item]| {
            let attempt = model.attempt(request(history, &[]), &|_| {});
            let (outcome, body) = tokio::join!(attempt, fake.respond(400, &refusal));
            let body = body.to_string();
            assert!(body.contains("Hello") || body.contains("stale"));
            (outcome.unwrap_err().kind, body.contains("stale"), body.contains("fresh"))
        };
        let mut history = vec![user("Hi")];
        answer(&mut history, reply("stale"));
        assert_eq!(ask(&history).await, (FailureKind::Transient, true, false));
        assert_eq!(ask(&history).await, (FailureKind::Permanent, false, false));
        answer(&mut history, reply("fresh"));
        assert_eq!(ask(&history).await, (FailureKind::Transient, false, true));
    }
}
