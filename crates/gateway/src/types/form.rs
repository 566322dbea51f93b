//! What a tool asks of the person for whom it runs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Arguments;

/// One without fields asks only for a yes or a no.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form {
    pub message: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    /// What the person is told of it.
    pub label: String,
    pub kind: FieldKind,
    pub is_required: bool,
    /// Stands in if the person skips the field.
    pub default: Option<Value>,
}

impl Field {
    pub(crate) fn choices_mut(&mut self) -> &mut [(String, Value)] {
        match &mut self.kind {
            FieldKind::Choice(choices) => choices,
            _ => &mut [],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FieldKind {
    YesNo,
    /// Each value after its label.
    Choice(Vec<(String, Value)>),
    /// The bounds are on its characters.
    Text(Bounds),
    Number(Bounds),
    WholeNumber(Bounds),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FormAnswer {
    Accepted(Arguments),
    /// The person said no, or there is nobody to ask.
    Declined,
    /// The person did not answer, or went on to something else.
    Cancelled,
}

/// How a form ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FormOutcome {
    Answered,
    Declined,
    Unanswered,
}

impl FormAnswer {
    pub(crate) fn outcome(&self) -> FormOutcome {
        match self {
            Self::Accepted(_) => FormOutcome::Answered,
            Self::Declined => FormOutcome::Declined,
            Self::Cancelled => FormOutcome::Unanswered,
        }
    }
}
