use serde_json::{Value, json};

use super::difference::differences;
use super::*;
use crate::listing::tests::read;

fn listed(entries: impl IntoIterator<Item = impl ToString>) -> ServerTools {
    ServerTools { list: read(entries.into_iter().map(|it| it.to_string())), instructions: None }
}

fn hash(entry: impl ToString) -> Hash {
    Definition::all(&listed([entry])).next().unwrap().hash()
}

fn changes(pins: &Pins, listed: &ServerTools) -> Vec<ToolChange> {
    pins.changes("kit", listed, &ToolSelection::all_pinned())
}

#[test]
fn every_member_counts_but_not_how_it_is_written() {
    let plain = r#"{"name":"a","inputSchema":{"x":1,"y":2},"annotations":{"p":true,"q":"é"}}"#;
    let other =
        r#"{ "annotations": {"q":"\u00e9", "p":true}, "inputSchema": {"y":2, "x":1}, "name":"a" }"#;
    assert_eq!(hash(plain), hash(other));
    // Another value here would withhold every pinned tool after an upgrade.
    assert_eq!(hex::encode(&hash(plain)[..8]), "98d8602545fc61d4");
    let mut hashes = std::collections::BTreeSet::from([hash(plain)]);
    for key in ["description", "title", "annotations", "inputSchema", "outputSchema"] {
        for text in ["1", "2", &"3".repeat(2000), &"3".repeat(2001), &"3".repeat(70_000)] {
            let mut entry: Value = serde_json::from_str(plain).unwrap();
            entry[key] = if entry[key].is_object() { json!({ "x": text }) } else { text.into() };
            assert!(hashes.insert(hash(entry)), "{key}");
        }
    }
}

#[test]
fn what_is_stored_and_shown_is_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let file = PinFile::new(folder.path(), "../kit");
    let large = |letter: &str| {
        let entry = |n| json!({ "name": format!("{}{n}", "n".repeat(500)), "description": letter.repeat(60_000) });
        listed((0..200).map(entry))
    };
    let (first, second) = (large("a"), large("b"));
    file.save(&Pins::of(&first), &first).unwrap();
    assert_eq!(file.path.parent(), Some(folder.path()));
    assert!(file.path.metadata().unwrap().len() < 5 << 20);
    let pins = file.load().unwrap().unwrap();
    assert_eq!(changes(&pins, &first), []);

    let shown = differences(&file, &second, changes(&pins, &second));
    assert_eq!(shown.len(), 200);
    assert!(shown[0].removed.is_some() && !shown[0].is_cut);
    assert!(shown[199].removed.is_none() && shown[199].is_cut);
}

#[test]
fn the_pins_of_absent_tools_give_way_at_the_bound() {
    let named =
        |names: std::ops::Range<usize>| listed(names.map(|n| json!({ "name": n.to_string() })));
    let (first, few, many) = (named(0..9000), named(9000..9001), named(9000..11_000));
    let pins = Pins::of(&first);
    let pins = pins.clone().accepting(&changes(&pins, &few), &few);
    assert_eq!(changes(&pins, &first), []);
    let pins = pins.clone().accepting(&changes(&pins, &many), &many);
    assert_eq!((pins.0.len(), changes(&pins, &many)), (2000, vec![]));
}
