//! Ranks tools by the words of a query, with BM25.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::types::Tool;
use crate::util::memory::MemoryBudget;
use crate::util::text::first_bytes;
use crate::util::words;

/// BM25's usual constants: how soon repeats of a word stop counting, and how much length is held
/// against a text.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;
/// A word of a tool's name counts this many times.
const NAME_WEIGHT: u16 = 2;
/// Only so much of a query, and of a description or the names of the parameters, is read.
const MAX_QUERY_BYTES: usize = 1024;
const MAX_TEXT_BYTES: usize = 4096;
/// An index of fewer tools is made in a few milliseconds.
const MIN_TOOLS_OFF_THREAD: usize = 32;

/// It is made at the first search, since most catalogues are never searched.
#[derive(Debug, Default)]
pub(crate) struct LazyIndex {
    tools: Vec<Arc<Tool>>,
    index: OnceLock<Index>,
    /// Held while a search waits for the index, so that only one takes a thread for that.
    making: tokio::sync::Mutex<()>,
}

/// For each word, the numbers of the tools that have it, with what it adds to their score.
type Index = HashMap<Box<str>, Vec<(u32, f32)>>;

impl LazyIndex {
    pub(crate) fn new(tools: Vec<Arc<Tool>>) -> Self {
        Self { tools, ..Self::default() }
    }

    /// The best `count` of the tools whose numbers are `wanted`. One that the query names comes first.
    pub(super) async fn search(
        self: &Arc<Self>,
        query: &str,
        count: usize,
        wanted: impl Fn(usize) -> bool,
        memory: &MemoryBudget,
    ) -> Vec<Arc<Tool>> {
        if self.index.get().is_none() && self.tools.len() >= MIN_TOOLS_OFF_THREAD {
            let _making = self.making.lock().await;
            let shared = Arc::clone(self);
            memory.off_thread(move || _ = shared.index()).await;
        }
        let query = first_bytes(query, MAX_QUERY_BYTES);
        let mut query_words = BTreeSet::new();
        visit(query, |word| _ = query_words.insert(word.to_owned()));
        let mut scores = vec![0.0; self.tools.len()];
        for (number, score) in
            query_words.iter().filter_map(|word| self.index().get(&**word)).flatten()
        {
            scores[*number as usize] += score;
        }
        let names: BTreeSet<_> =
            query.split([' ', ',']).filter(|it| it.contains(['_', '-'])).collect();
        let is_named =
            |tool: &Tool| names.contains(&*tool.name) || names.contains(&*tool.remote_name);
        let hits = self.tools.iter().zip(scores).enumerate();
        let hits = hits.filter(|(number, (_, score))| *score > 0.0 && wanted(*number));
        let mut hits: Vec<_> =
            hits.map(|(_, (tool, score))| (is_named(tool), score, tool)).collect();
        hits.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        hits.into_iter().take(count).map(|(.., tool)| Arc::clone(tool)).collect()
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| index_of(&self.tools))
    }
}

#[expect(clippy::cast_precision_loss, reason = "a score need not be exact")]
fn index_of(tools: &[Arc<Tool>]) -> Index {
    let mut index = Index::new();
    let mut lengths = Vec::new();
    for (number, tool) in (0..).zip(tools) {
        let parameters = tool.schema.get("properties").and_then(Value::as_object);
        let parameters: Vec<_> =
            parameters.into_iter().flatten().map(|(name, _)| &**name).collect();
        let mut length = 0.0;
        for (text, weight) in
            [(&tool.name, NAME_WEIGHT), (&tool.description, 1), (&parameters.join(" "), 1)]
        {
            visit(first_bytes(text, MAX_TEXT_BYTES), |word| {
                let counts = index.entry(word.into()).or_default();
                match counts.last_mut() {
                    Some((last, count)) if *last == number => *count += f32::from(weight),
                    _ => counts.push((number, weight.into())),
                }
                length += f32::from(weight);
            });
        }
        lengths.push(length);
    }
    let all = tools.len() as f32;
    let mean_length = lengths.iter().sum::<f32>() / all;
    for counts in index.values_mut() {
        let having = counts.len() as f32;
        let rarity = ((all - having + 0.5) / (having + 0.5)).ln_1p();
        for (number, count) in &mut *counts {
            let length =
                1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths[*number as usize] / mean_length;
            *count = rarity * *count * (SATURATION + 1.0) / (*count + SATURATION * length);
        }
        counts.shrink_to_fit();
    }
    index
}

/// Each word, and also each part of one such as `getHTMLPage`.
fn visit(text: &str, mut visit: impl FnMut(&str)) {
    words::visit(text, |_, word| visit(word));
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).map(str::as_bytes) {
        let begins_part = |at: &usize| {
            let is_lower = |at: usize| word.get(at).is_some_and(u8::is_ascii_lowercase);
            word[*at].is_ascii_uppercase()
                && (is_lower(at - 1) || (is_lower(at + 1) && is_lower(at + 2)))
        };
        let mut start = 0;
        for end in (1..word.len()).filter(begins_part).chain([word.len()]) {
            if end - start < word.len() {
                words::visit(str::from_utf8(&word[start..end]).unwrap_or_default(), |_, part| {
                    visit(part);
                });
            }
            start = end;
        }
    }
}
