//! What a model gets of a PDF, a long text or a large picture, and what the person is told of that.

use turngate_gateway::types::{FailureKind, Item, Withheld};

use crate::files::with_file;
use crate::world::{ALICE, Asked, PNG, Script, World};

fn kinds(asked: &Asked) -> Vec<String> {
    asked
        .history
        .iter()
        .filter_map(Item::content)
        .flat_map(|it| &it.media)
        .map(|it| it.mime.clone())
        .collect()
}

fn refusing_pdfs() -> World {
    let world = World::new();
    world.model.script(|asked| {
        let has_pdf = kinds(asked).iter().any(|kind| kind == "application/pdf");
        if has_pdf { Script::fail(FailureKind::Permanent) } else { Script::text("fine") }
    });
    world
}

#[test]
fn a_model_that_refuses_a_pdf_gets_its_text_and_keeps_the_pictures_from_then_on() {
    let world = refusing_pdfs();
    let mut message = with_file(&world, "when?", "", "%PDF-1.7 the lease ends in May");
    message.extras.attachments.extend(with_file(&world, "", "", PNG).extras.attachments);
    world.run(async |life| life.hand_over(message).await);
    world.run(async |life| life.say("sure?").await);
    let requests = world.seen.requests();
    assert_eq!(requests.len(), 3);
    for request in &requests[1..] {
        assert_eq!(kinds(request), ["image/png"]);
        assert!(request.mentions("its text:]\\n```\\nthe lease ends in May"));
    }
    assert!(
        matches!(&world.seen.posts()[..], [first, second] if first.contains("could not take a PDF") && second == "fine")
    );
}

#[test]
fn the_person_is_told_of_a_file_that_is_cut_scanned_encrypted_or_endless() {
    for (content, told) in [
        ("%PDF-1.7 scanned", "only scanned pages"),
        ("%PDF-1.7 encrypted", "could not read file: it is encrypted"),
        (&"long ".repeat(30_000), "only the beginning of file"),
        ("endless", "took too long"),
    ] {
        let world = refusing_pdfs();
        world.run(async |life| life.hand_over(with_file(&world, "look", "", content)).await);
        let post = world.seen.only_post();
        assert!(post.starts_with("fine") && post.contains(told), "{post}");
    }
}

#[test]
fn a_picture_is_scaled_if_it_has_too_many_bytes_or_pixels() {
    let wide = format!("{PNG}\0\0\0\rIHDR\0\0\u{30}\0\0\0\0\u{1}");
    for (content, size, kind) in
        [(PNG, 3 << 20, "image/png"), (PNG, 4 << 20, "image/jpeg"), (&wide, 0, "image/jpeg")]
    {
        let world = World::new();
        let mut message = with_file(&world, "", "", content);
        message.extras.attachments[0].size = size;
        world.run(async |life| life.hand_over(message).await);
        assert_eq!(kinds(&world.seen.last_request()), [kind]);
    }
}

#[test]
fn a_copy_is_kept_even_of_what_cannot_be_read_and_the_model_is_told_where() {
    for (mime, content) in [("text/plain", "words"), ("video/mp4", "\0")] {
        let mut world = World::new();
        world.settings.save_attachments_to = Some("/inbox".into());
        world.run(async |life| life.hand_over(with_file(&world, "", mime, content)).await);
        let [(path, bytes)] = &world.documents.saved.lock().clone()[..] else { panic!() };
        assert!(
            path.starts_with("/inbox") && path.ends_with("file") && bytes == content.as_bytes()
        );
        assert!(world.seen.last_request().mentions(path.to_str().unwrap()));
    }
}

#[test]
fn what_the_platform_withholds_is_said_and_never_guessed_at() {
    for (text, withheld, requests, told) in [
        ("", Withheld::Text, 0, "not shown the text"),
        ("", Withheld::Quote, 0, "not shown the message"),
        ("true?", Withheld::Quote, 1, "not shown the message"),
    ] {
        let world = World::new();
        let mut message = world.message(ALICE, text);
        message.extras.withheld = Some(withheld);
        world.run(async |life| life.hand_over(message).await);
        let asked = world.seen.requests();
        assert!(asked.len() == requests && asked.iter().all(|it| it.mentions("does not show you")));
        assert!(world.seen.only_post().contains(told));
    }
}
