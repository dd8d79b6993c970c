//! The result of a simplification.

use crate::statistics::Interval;
use serde::{Deserialize, Serialize};

/// How a change was found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// Statements that never reach the update were removed.
    Dead,
    /// An algebraic identity was applied.
    Algebra,
    /// A statement was replaced by one of its arguments.
    Bypass,
    /// An evolution without insertion found a shorter program.
    Evolution,
    /// A constant was rounded.
    Rounding,
}

/// One accepted change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// How it was found.
    pub kind: ChangeKind,
    /// What it changed.
    #[serde(rename = "change")]
    pub description: String,
    /// The fitness after it minus the fitness before it, on shared seeds.
    #[serde(rename = "effect")]
    pub fitness_delta: Interval,
    /// Whether it was tested together with the previous change. All changes of such a group have
    /// the group's `fitness_delta`.
    #[serde(rename = "with_previous", default)]
    pub is_grouped_with_previous: bool,
}

/// One comparison of a simplified program with the original, on larger tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confirmation {
    /// The name of the larger suite.
    #[serde(rename = "suite")]
    pub suite_name: String,
    /// The simplified program's fitness minus the original's, on fresh seeds.
    pub difference: Option<Interval>,
    /// Whether that difference is within noise.
    #[serde(rename = "passed")]
    pub has_passed: bool,
    /// Whether the interval also excludes a loss of 5%.
    #[serde(rename = "conclusive")]
    pub is_conclusive: bool,
    /// The simplified program, with the step size and weight decay that suit the larger tasks.
    #[serde(rename = "program")]
    pub source: String,
}

/// Why the tasks cannot measure the effect of a change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MeasurementLimit {
    /// The program does not reduce the loss of the untrained models.
    NotLearning,
    /// The program's losses are at the loss floor.
    Saturated,
}

/// What a simplification found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SimplifyResult {
    /// The source of the simplified program.
    #[serde(rename = "program")]
    pub source: String,
    /// Its hash, in hexadecimal.
    pub hash: String,
    /// Its number of statements.
    #[serde(rename = "statements")]
    pub statement_count: usize,
    /// The original's number of live statements.
    #[serde(rename = "statements_before")]
    pub original_statement_count: usize,
    /// Whether the step size and the weight decay were far from their optima, and were tuned first.
    #[serde(rename = "retuned")]
    pub is_retuned: bool,
    /// The accepted changes, in order.
    #[serde(rename = "removed")]
    pub changes: Vec<Change>,
    /// One for each attempt. If none passed, only dead lines and algebra were used.
    pub confirmations: Vec<Confirmation>,
    /// If this is set, only dead lines and algebra were used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurement_limit: Option<MeasurementLimit>,
}
