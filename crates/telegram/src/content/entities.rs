//! Writes out what a text's entities add to its meaning, as Markdown.
//!
//! Bold and the like are left out. Hashtags, addresses and custom emoji stand in the text already.

use jiff::Timestamp;

use crate::wire::Entity;

/// Puts the marks in, and moves the entities along.
pub(crate) fn spell_out(text: &mut String, entities: &mut [Entity]) {
    let units: Vec<u16> = if entities.is_empty() { return } else { text.encode_utf16().collect() };
    let marks = marks_in_order(&units, entities);
    let mut marked = Vec::with_capacity(units.len());
    let mut copied = 0;
    for (at, mark) in &marks {
        marked.extend(&units[copied..*at]);
        marked.extend(mark.encode_utf16());
        copied = *at;
    }
    marked.extend(&units[copied..]);
    for entity in entities {
        let added = marks.iter().take_while(|(at, _)| *at <= entity.offset);
        let added: usize = added.map(|(_, mark)| mark.encode_utf16().count()).sum();
        // The `@` before a name is part of its mention.
        let own = usize::from(lacks_at_sign(&units, entity));
        entity.offset = entity.offset.saturating_add(added).saturating_sub(own);
        entity.length = entity.length.saturating_add(own);
    }
    *text = String::from_utf16_lossy(&marked);
}

/// Each mark after its place in UTF-16 units. Telegram lists an entity before those within it.
fn marks_in_order(units: &[u16], entities: &[Entity]) -> Vec<(usize, String)> {
    let (mut closing, mut opening, mut at_signs) = (Vec::new(), Vec::new(), Vec::new());
    for entity in entities {
        let Some(covered) = covered(units, entity) else { continue };
        if lacks_at_sign(units, entity) {
            at_signs.push((entity.offset, "@".into()));
        }
        if let Some((before, after)) = marks_around(entity, &covered) {
            opening.push((entity.offset, before));
            closing.push((entity.offset + entity.length, after));
        }
    }
    let mut marks: Vec<_> = closing.into_iter().rev().chain(opening).chain(at_signs).collect();
    marks.sort_by_key(|(at, _)| *at);
    marks
}

fn marks_around(entity: &Entity, covered: &str) -> Option<(String, String)> {
    Some(match entity.kind.as_str() {
        "text_link" if entity.url != covered => ("[".into(), format!("]({})", entity.url)),
        "code" => ("`".into(), "`".into()),
        "pre" => (format!("```{}\n", entity.language), "\n```".into()),
        "strikethrough" => ("~~".into(), "~~".into()),
        "blockquote" | "expandable_blockquote" => ("«".into(), "»".into()),
        // With a format, people see that time and not the text.
        "date_time" if !entity.date_time_format.is_empty() => {
            (String::new(), format!(" ({})", Timestamp::from_second(entity.unix_time).ok()?))
        }
        _ => return None,
    })
}

/// None unless the entity lies on whole characters of the text.
fn covered(units: &[u16], entity: &Entity) -> Option<String> {
    let span = units.get(entity.offset..entity.offset.checked_add(entity.length)?)?;
    String::from_utf16(span).ok().filter(|text| !text.is_empty())
}

/// Telegram writes the mention of a person who has no username as their bare name.
fn lacks_at_sign(units: &[u16], entity: &Entity) -> bool {
    entity.kind == "text_mention" && covered(units, entity).is_some_and(|it| !it.starts_with('@'))
}
