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

    /// Whether it cannot be answered with a button.
    pub(crate) fn needs_typing(&self) -> bool {
        let has_buttons = |it: &Field| matches!(it.kind, FieldKind::YesNo | FieldKind::Choice(_));
        !self.field.as_ref().is_none_or(has_buttons) || !self.typed_choices().is_empty()
    }

    /// None if `text` is no answer, and so a message like any other.
    pub(crate) fn read(&self, text: &str) -> Option<Answer> {
        let text = text.trim();
        let is_label = |label: &str| label.to_lowercase() == text.to_lowercase();
        let number = || text.parse::<Number>().ok();
        let within = |what: &str, bounds: Bounds, size: Option<f64>, value: Option<Value>| {
            let fits = |size: f64| {
                bounds.min.is_none_or(|it| it <= size) && bounds.max.is_none_or(|it| size <= it)
            };
            match value.filter(|_| size.is_some_and(fits)) {
                Some(value) => Answer::Value(value),
                None => Answer::Unfit(format!("{what}{}", describe(bounds))),
            }
        };
        Some(match self.field.as_ref().map(|field| &field.kind) {
            Some(FieldKind::Text(bounds)) => {
                let length = u32::try_from(text.chars().count()).ok().map(f64::from);
                within("a number of characters", *bounds, length, Some(text.into()))
            }
            Some(FieldKind::Number(bounds)) => within(
                "a number",
                *bounds,
                number().and_then(|it| it.as_f64()),
                number().map(Value::Number),
            ),
            Some(FieldKind::WholeNumber(bounds)) => {
                let whole = number().filter(|it| !it.is_f64());
                within(
                    "a whole number",
                    *bounds,
                    number().and_then(|it| it.as_f64()),
                    whole.map(Value::Number),
                )
            }
            _ if self.needs_typing() => {
                let choice = self.typed_choices().iter().find(|(label, _)| is_label(label));
                choice.map_or_else(
                    || Answer::Unfit("one of the choices".into()),
                    |it| Answer::Value(it.1.clone()),
                )
            }
            _ => self.buttons().into_iter().find(|(label, ..)| is_label(label))?.2,
        })
    }
}

fn describe(bounds: Bounds) -> String {
    match (bounds.min, bounds.max) {
        (Some(min), Some(max)) => format!(" from {min} to {max}"),
        (Some(min), None) => format!(" of at least {min}"),
        (None, Some(max)) => format!(" of at most {max}"),
        (None, None) => String::new(),
    }
}
