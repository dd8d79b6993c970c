//! Tells generated names from those that a person chose, and finds unused ones without a number.

use super::training_options::TrainingOption;
use crate::ir::{Func, Program, STEP_SIZE, WEIGHT_DECAY};

const ORDINALS: [&str; 8] = [
    "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth",
];

/// Returns `name` without its final digits, if it has any.
pub(super) fn strip_number(name: &str) -> Option<&str> {
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    (stem.len() < name.len()).then_some(stem)
}

/// Whether `name` is a temporary's, like `t1`, or has a number only to be unique, like `scale_3`.
pub(super) fn is_generated_name(program: &Program, name: &str) -> bool {
    let has_name = |name: &str| program.find_variable(name).is_some();
    let is_generic = |stem: &str| {
        let word = stem.rsplit('_').next().unwrap_or(stem);
        ["rate", "factor", "momentum", "magnitude", "normalised"].contains(&word)
            || Func::all()
                .any(|func| func.result_name == word || func.constant_names.contains(&word))
    };
    let is_numbered = match strip_number(name) {
        Some("t") => true,
        Some(stem) if let Some(stem) = stem.strip_suffix('_') => {
            !has_name(&format!("{stem}_1")) && (has_name(stem) || is_generic(stem))
        }
        _ => false,
    };
    is_numbered && !program.comments.has_line(name)
}

/// Whether tuning or the exports give a variable with `name` a meaning.
fn is_reserved_name(name: &str) -> bool {
    let options = [TrainingOption::WarmupSteps, TrainingOption::SchedulePower];
    [STEP_SIZE, WEIGHT_DECAY, "update"].contains(&name)
        || (TrainingOption::list_role_factors().chain(options))
            .any(|option| option.format_name() == name)
}

/// Returns the first of `candidates` that `program` can take, or else the first with an ordinal.
pub(super) fn select_unused_name(program: &Program, candidates: &[String]) -> String {
    let numbered = ORDINALS.map(|ordinal| format!("{ordinal}_{}", candidates[0]));
    let mut names = candidates.iter().chain(&numbered);
    let unused =
        names.find(|name| program.find_variable(name).is_none() && !is_reserved_name(name));
    program.find_unused_name(unused.unwrap_or(&numbered[0]))
}
