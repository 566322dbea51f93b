//! Files that a process of their own converts, and the copies that are kept of them.

use std::io::{Cursor, Write};
use std::os::unix::fs::MetadataExt;

use serde_json::json;
use turngate_tests::{Answer, FakeChat, FakeModel, FakeTelegram, Scene};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

fn word_file(text: &str) -> Vec<u8> {
    let relationships = r#"<Relationships><Relationship Id="1" Target="word/document.xml"
        Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>"#;
    let document = format!(
        r#"<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
        <w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body></w:document>"#
    );
    let mut package = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [("_rels/.rels", relationships), ("word/document.xml", &document)] {
        package.start_file(name, SimpleFileOptions::default()).expect("an entry");
        package.write_all(xml.as_bytes()).expect("its text");
    }
    package.finish().expect("an archive").into_inner()
}

/// One black pixel.
fn bitmap() -> Vec<u8> {
    let fields = [58_u32, 0, 54, 40, 1, 1, 0x18_0001, 0, 4, 0, 0, 0, 0, 0];
    [b"BM".to_vec(), fields.iter().flat_map(|it| it.to_le_bytes()).collect()].concat()
}

#[tokio::test]
async fn each_file_reaches_the_model_or_its_sender_is_told_why_not() {
    let model = FakeModel::start(|_| Answer::text("fine"));
    let scene = Scene::<FakeTelegram>::start(model, json!({})).await;
    let lease = word_file("It ends on 31 März.");
    for (number, (bytes, read, told)) in [
        (lease.clone(), "It ends on 31 März.", ""),
        (b"item;price\r\nCaf\xe9 cr\xe8me;3,50 \x80\r\n".to_vec(), "Café crème;3,50 €", ""),
        (b"BMI,age\n21,40\n".to_vec(), "BMI,age", ""),
        (bitmap(), ";base64,", ""),
        (lease[..lease.len() / 2].to_vec(), "could not be read", "damaged"),
        (vec![0; 4000], "could not be read", "this kind of file"),
        (word_file(&"word ".repeat(40_000)), "[Cut:", "only the beginning"),
    ]
    .into_iter()
    .enumerate()
    {
        scene.chat.send_file("", "look", "sent", &bytes);
        let post = scene.posts(number + 1).await.swap_remove(number);
        assert!(post.contains(told) && (post == "fine") == told.is_empty(), "{post}");
        let asked = scene.model.requests.nth(number).await;
        let latest =
            asked.body["messages"].as_array().and_then(|all| all.last()).expect("a message");
        assert!(latest.to_string().contains(read), "{latest}");
    }
}

#[tokio::test]
async fn a_saved_copy_keeps_its_name_and_goes_when_its_session_is_forgotten() {
    let settings = json!({ "attachments": { "save_to": "inbox" } });
    let scene =
        Scene::<FakeTelegram>::start(FakeModel::start(|_| Answer::text("fine")), settings).await;
    for (number, bytes) in [b"one", b"two"].into_iter().enumerate() {
        scene.chat.send_file("", "keep", "all.zip", bytes);
        scene.posts(number + 1).await;
    }
    let inbox = scene.gateway.folder().join("inbox");
    let copies: Vec<_> =
        inbox.read_dir().unwrap().map(|it| it.unwrap().path().join("all.zip")).collect();
    let asked = scene.model.requests.nth(1).await;
    assert!(copies.iter().all(|path| asked.mentions(path.to_str().unwrap())));
    let mut contents: Vec<_> =
        copies.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    assert!(copies.iter().all(|path| path.metadata().unwrap().mode().trailing_zeros() >= 3));
    contents.sort();
    assert_eq!(contents, ["one", "two"]);

    scene.gateway.shown("forget telegram:710001").await;
    assert_eq!(inbox.read_dir().unwrap().count(), 0);
}
