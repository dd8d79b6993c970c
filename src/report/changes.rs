//! Describes a program as a difference from another.

use super::blocks::Block;
use super::format::{format_difference, format_enumeration};
use crate::stages::changes::{MeasuredChange, MissingWorth, StartDifference};
use dsl::TensorRole;

fn format_roles(roles: &[TensorRole]) -> String {
    if roles.len() == TensorRole::ALL.len() {
        return "all tensors".into();
    }
    format_enumeration(&Vec::from_iter(roles.iter().map(|role| role.description())))
}

fn format_worth(change: &MeasuredChange) -> Option<String> {
    let Some(delta) = change.fitness_delta else {
        return match change.missing_worth? {
            MissingWorth::NotMeasured => None,
            MissingWorth::Inseparable => Some("it cannot be undone alone".into()),
            MissingWorth::Diverged => Some("training diverges".into()),
        };
    };
    let judgement = match (delta.low > 0.0, delta.high < 0.0) {
        (true, _) => "it helps",
        (_, true) => "it hurts",
        _ => "within noise",
    };
    Some(format!("worth {}, {judgement}", format_difference(delta)))
}

/// Lists the changes under the roles that they apply to.
pub(super) fn format_changes(changes: &[MeasuredChange]) -> Block {
    if changes.is_empty() {
        return Block::Text("They differ at most in the step size.".into());
    }
    let is_measured = changes.iter().any(|change| change.fitness_delta.is_some());
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|change| Vec::from_iter(change.roles.iter().map(|&role| role as usize)));
    let mut text = String::new();
    for group in changes.chunk_by(|a, b| a.roles == b.roles) {
        text += &format!("On {}:\n", format_roles(&group[0].roles));
        for change in group {
            text += &match format_worth(change) {
                Some(worth) if is_measured => format!("  {}: {worth}\n", change.name),
                _ => format!("  {}\n", change.name),
            };
            for (marker, equations) in [('-', &change.removed), ('+', &change.added)] {
                for equation in equations {
                    text += &format!("    {marker} {equation}\n");
                }
            }
        }
    }
    Block::Diff(text)
}

/// Describes the changes from a start, and how their worth was measured.
pub fn describe_difference(difference: &StartDifference) -> Vec<Block> {
    let changes = &difference.changes;
    if changes.is_empty() {
        return vec![Block::Text(
            "The program differs from its start at most in the step size.".into(),
        )];
    }
    let method = if changes.iter().any(|change| change.fitness_delta.is_some()) {
        "A change's worth is the rise in loss when it alone is undone and the step size is retuned, with its 95% \
         interval over fresh seeds. It is measured on the tasks that selected the program, so it is optimistic."
    } else {
        "`optforge ablate PROGRAM --start START` measures what each change is worth."
    };
    vec![
        Block::Text(format!(
            "The equations of the start (-) that the program (+) has changed. A prime marks a state's new value. {method}"
        )),
        format_changes(changes),
    ]
}
