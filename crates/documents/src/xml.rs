//! A walk through XML that holds only the current element.

use std::io::{self, BufReader, Read};
use std::str::FromStr;

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::Refusal;
use crate::output::Step;

/// Readers recurse on elements, so this bounds their stack.
const MAX_DEPTH: usize = 256;

pub(crate) struct Xml<'a> {
    reader: Reader<BufReader<Box<dyn Read + 'a>>>,
    buffer: Vec<u8>,
    depth: usize,
}

pub(crate) enum Node {
    Element(Element),
    Text(String),
}

pub(crate) struct Element {
    tag: BytesStart<'static>,
    depth: usize,
}

impl<'a> Xml<'a> {
    pub(crate) fn new(source: Box<dyn Read + 'a>) -> Self {
        let mut reader = Reader::from_reader(BufReader::new(source));
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), depth: 0 }
    }

    pub(crate) fn root(&mut self) -> Step<Element> {
        loop {
            if let Some(Node::Element(root)) = self.advance()? {
                return Ok(root);
            }
        }
    }

    /// The next element or text at any depth inside `parent`.
    pub(crate) fn node_in(&mut self, parent: &Element) -> Step<Option<Node>> {
        while self.depth >= parent.depth {
            if let Some(node) = self.advance()? {
                return Ok(Some(node));
            }
        }
        Ok(None)
    }

    /// The next element at any depth inside `parent`.
    pub(crate) fn next_in(&mut self, parent: &Element) -> Step<Option<Element>> {
        while let Some(node) = self.node_in(parent)? {
            if let Node::Element(element) = node {
                return Ok(Some(element));
            }
        }
        Ok(None)
    }

    /// The next element called `name` at any depth inside `parent`.
    pub(crate) fn find_in(&mut self, parent: &Element, name: &str) -> Step<Option<Element>> {
        while let Some(element) = self.next_in(parent)? {
            if element.name() == name {
                return Ok(Some(element));
            }
        }
        Ok(None)
    }

    pub(crate) fn text_in(&mut self, parent: &Element) -> Step<String> {
        let mut all = String::new();
        while let Some(node) = self.node_in(parent)? {
            match node {
                Node::Text(text) if all.is_empty() => all = text,
                Node::Text(text) => all.push_str(&text),
                Node::Element(_) => {}
            }
        }
        Ok(all)
    }

    pub(crate) fn skip(&mut self, element: &Element) -> Step {
        while self.node_in(element)?.is_some() {}
        Ok(())
    }

    fn advance(&mut self) -> Step<Option<Node>> {
        self.buffer.clear();
        let text = match self.reader.read_event_into(&mut self.buffer) {
            Ok(Event::Start(_)) if self.depth == MAX_DEPTH => return Err(Refusal::Damaged.into()),
            Ok(Event::Start(tag)) => {
                self.depth += 1;
                let element = Element { tag: tag.into_owned(), depth: self.depth };
                return Ok(Some(Node::Element(element)));
            }
            Ok(Event::End(_)) => {
                self.depth = self.depth.saturating_sub(1);
                return Ok(None);
            }
            Ok(Event::Text(text)) => text.xml10_content().into_owned(),
            Ok(Event::CData(text)) => text.xml10_content().into_owned(),
            Ok(Event::GeneralRef(name)) => {
                unescape(&format!("&{};", &*name)).unwrap_or_default().into_owned()
            }
            Err(quick_xml::Error::Io(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                return Err(Refusal::TooLarge.into());
            }
            Ok(Event::Eof) | Err(_) => return Err(Refusal::Damaged.into()),
            Ok(_) => return Ok(None),
        };
        Ok(Some(Node::Text(text)))
    }
}

impl Element {
    /// The name without its prefix, which each writer chooses freely.
    pub(crate) fn name(&self) -> &str {
        self.tag.local_name().into_inner()
    }

    pub(crate) fn full_name(&self) -> &str {
        self.tag.name().into_inner()
    }

    /// An attribute, by the end of its name: `id` finds `id` or `r:id`, and `:id` only the latter.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let attribute = self.tag.attributes().with_checks(false).flatten().find(|attribute| {
            let rest = attribute.key.into_inner().strip_suffix(name);
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(':') || name.starts_with(':'))
        })?;
        Some(attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
    }

    /// An attribute, or nothing where it is missing.
    pub(crate) fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| matches!(value.as_str(), "1" | "true" | "on"))
    }
}
