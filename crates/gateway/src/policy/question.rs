//! One field of a form as a person meets it: what they can press, and what they can type.

use serde_json::{Number, Value};

use crate::ports::ButtonStyle;
use crate::types::{Bounds, Field, FieldKind};

/// With Skip and Decline, these fit under one message on every platform. More are typed.
const MAX_CHOICE_BUTTONS: usize = 20;
pub(crate) const SKIP: &str = "Skip";

#[derive(Clone, Debug)]
pub(crate) struct Question {
    /// None where the form has no field, and asks only whether to go on.
    pub(crate) field: Option<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    Value(Value),
    Skip,
    Decline,
    /// What was typed does not fit, for this reason.
    Unfit(String),
}

impl Question {
    /// Each button's label and style, with the answer that it gives.
    pub(crate) fn buttons(&self) -> Vec<(String, ButtonStyle, Answer)> {
        let Some(field) = &self.field else {
            let yes = ("Yes".into(), ButtonStyle::Assent, Answer::Skip);
            return vec![yes, ("No".into(), ButtonStyle::Refusal, Answer::Decline)];
        };
        let choices = match &field.kind {
            FieldKind::YesNo => vec![("Yes".into(), true.into()), ("No".into(), false.into())],
            FieldKind::Choice(choices) if choices.len() <= MAX_CHOICE_BUTTONS => choices.clone(),
            _ => Vec::new(),
        };
        let choices = choices.into_iter().map(|(label, value)| (label, Answer::Value(value)));
        let skip =
            (!field.is_required || field.default.is_some()).then(|| (SKIP.into(), Answer::Skip));
        let plain = choices.chain(skip).map(|(label, answer)| (label, ButtonStyle::Plain, answer));
        plain.chain([("Decline".into(), ButtonStyle::Refusal, Answer::Decline)]).collect()
    }

    /// The choices that have no buttons.
    pub(crate) fn typed_choices(&self) -> &[(String, Value)] {
        match self.field.as_ref().map(|field| &field.kind) {
            Some(FieldKind::Choice(choices)) if choices.len() > MAX_CHOICE_BUTTONS => choices,
            _ => &[],
        }
    }

    /// What must be typed, in words. None if a button answers it.
    pub(crate) fn wanted(&self) -> Option<String> {
        Some(match self.field.as_ref()?.kind {
            FieldKind::Text(Bounds { min: None, max: None }) => "a line of text".into(),
            FieldKind::Text(bounds) => format!("a text with a length{}", describe(bounds)),
            FieldKind::Number(bounds) => format!("a number{}", describe(bounds)),
            FieldKind::WholeNumber(bounds) => format!("a whole number{}", describe(bounds)),
            _ if self.typed_choices().is_empty() => return None,
            _ => "one of the choices".into(),
        })
    }

    /// What stands in if the person skips it, in words.
    pub(crate) fn default(&self) -> Option<String> {
        let default = self.field.as_ref()?.default.clone()?;
        let mut buttons = self.buttons().into_iter();
        let button =
            buttons.find(|(.., answer)| matches!(answer, Answer::Value(it) if *it == default));
        Some(button.map_or_else(|| default.to_string(), |(label, ..)| label))
    }

    /// None if `text` is no answer, and so a message like any other.
    pub(crate) fn read(&self, text: &str) -> Option<Answer> {
        let text = text.trim();
        let is_label = |label: &str| {
            label.to_lowercase() == text.to_lowercase()
                || matches!((label, text), ("Yes", "y" | "Y") | ("No", "n" | "N"))
        };
        if let Some((.., answer)) = self.buttons().into_iter().find(|(label, ..)| is_label(label)) {
            return Some(answer);
        }
        let wanted = self.wanted()?;
        let number = |bounds| text.parse::<Number>().ok().filter(|it| fits(it.as_f64(), bounds));
        let value = match self.field.as_ref()?.kind {
            FieldKind::Text(bounds) => {
                let length = u32::try_from(text.chars().count()).ok().map(f64::from);
                fits(length, bounds).then(|| text.into())
            }
            FieldKind::Number(bounds) => number(bounds).map(Value::Number),
            FieldKind::WholeNumber(bounds) => {
                number(bounds).filter(|it| !it.is_f64()).map(Value::Number)
            }
            _ => self
                .typed_choices()
                .iter()
                .find(|(label, _)| is_label(label))
                .map(|it| it.1.clone()),
        };
        Some(value.map_or(Answer::Unfit(wanted), Answer::Value))
    }
}

fn fits(size: Option<f64>, Bounds { min, max }: Bounds) -> bool {
    size.is_some_and(|size| min.is_none_or(|it| it <= size) && max.is_none_or(|it| size <= it))
}

fn describe(bounds: Bounds) -> String {
    match (bounds.min, bounds.max) {
        (Some(min), Some(max)) => format!(" from {min} to {max}"),
        (Some(min), None) => format!(" of at least {min}"),
        (None, Some(max)) => format!(" of at most {max}"),
        (None, None) => String::new(),
    }
}
