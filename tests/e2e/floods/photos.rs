//! More photos than would fit in the process.

use rustix::process::Resource;
use serde_json::{Value, json};
use turngate_tests::{ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Person, Room, Scene};

const PHOTO_BYTES: usize = 4_900_000;
/// Less than the photos take, let alone their base64.
const DATA_LIMIT: u64 = 90_000_000;

fn album(chat: &FakeTelegram, person: Person, photo: &Value) -> Vec<Value> {
    let piece = |_| {
        let mut message = chat.message(person, Room::Direct(person), "");
        message.as_object_mut().expect("a message").remove("text");
        message["photo"] = json!([photo]);
        message["media_group_id"] = person.name().into();
        message
    };
    (0..10).map(piece).collect()
}

#[tokio::test]
async fn albums_reach_the_model_whole_without_ever_being_in_memory_whole() {
    let model = FakeModel::start(|asked| Answer::text(format!("{} photos", asked.images())));
    let scene = Scene::<FakeTelegram>::start(model, json!({})).await;
    scene.gateway.limit(Resource::Data, DATA_LIMIT, DATA_LIMIT);
    let mut bytes = b"\xff\xd8\xff\xe0".to_vec();
    bytes.resize(PHOTO_BYTES, 0);
    let photo = scene.chat.file(&bytes, json!({ "width": 4000, "height": 3000 }));
    for person in [ALICE, BOB] {
        scene.chat.deliver_all(album(&scene.chat, person, &photo));
    }
    for person in [ALICE, BOB] {
        assert_eq!(scene.chat.posts(Room::Direct(person), 1).await, ["10 photos"]);
    }
    assert!(scene.model.bytes_received() > 20 * PHOTO_BYTES / 3 * 4);
}
