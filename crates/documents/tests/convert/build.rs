//! Containers for the tests' files.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

pub(crate) fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        let options = SimpleFileOptions::default().compression_level(Some(1));
        zip.start_file(name, options).expect("a new name");
        zip.write_all(content.as_bytes()).expect("a write to memory");
    }
    zip.finish().expect("a write to memory").into_inner()
}

/// An Office file whose main part, `main.xml`, refers to each `(kind, content)` by its index.
pub(crate) fn office(main: &str, others: &[(&str, &str)]) -> Vec<u8> {
    let names: Vec<_> = (0..others.len()).map(|index| format!("{index}.xml")).collect();
    let mut related = vec![
        r#"<Relationship Id="web" Target="https://example.org/" TargetMode="External"/>"#
            .to_owned(),
    ];
    let root = r#"<R><Relationship Type="x/officeDocument" Target="/main.xml"/></R>"#;
    let mut parts = vec![("_rels/.rels", root), ("main.xml", main)];
    for (index, (kind, content)) in others.iter().enumerate() {
        related
            .push(format!(r#"<Relationship Id="{index}" Type="x/{kind}" Target="{index}.xml"/>"#));
        parts.push((&names[index], content));
    }
    let related = format!("<R>{}</R>", related.concat());
    parts.push(("_rels/main.xml.rels", &related));
    zip(&parts)
}

pub(crate) fn compound_file(stream: &str) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).expect("a write to memory");
    file.create_stream(stream).expect("a valid name");
    file.into_inner().into_inner()
}
