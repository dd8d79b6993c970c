//! Describes one program without training with it.

use super::blocks::Block;
use super::format::{MISSING, format_fitness};
use crate::similarity::{Recognition, Resemblance, ScaleProfile, Similarity};
use crate::storage::Ancestor;
use dsl::{Mutation, Program};
use similar::{ChangeTag, TextDiff};

/// Describes a program's cost on the reference model, and its dependence on a model's size.
pub fn describe_scale(profile: &ScaleProfile) -> String {
    let [flop_count, byte_count] = [
        profile.flops_per_parameter,
        profile.state_bytes_per_parameter,
    ]
    .map(|value| dsl::round_to_significant_digits(value, 3));
    let mut text = format!(
        "On a GPT of 124M parameters it takes {flop_count} operations a step and {byte_count} bytes of state for each \
         parameter."
    );
    if !profile.size_warnings.is_empty() {
        text += " It depends on the model's size in ways that the proxy tasks do not show. ";
        text += &profile.size_warnings.join(" ");
    }
    text
}

/// Says which built-in a program is, or else which is the most similar.
pub fn describe_similarity(resemblance: &Resemblance) -> String {
    let Some(&Similarity {
        name,
        cosine,
        matrix_cosine,
    }) = resemblance.similarities.first()
    else {
        return "Its updates on real gradients are zero or not finite, so it resembles nothing."
            .into();
    };
    let Some(Recognition {
        name,
        is_everywhere,
        ..
    }) = resemblance.recognition
    else {
        return format!(
            "No built-in optimizer has its updates, whatever the constants. It behaves most like {name}: on real \
             gradients their updates have a cosine of {cosine:.2}, and on hidden matrices of {matrix_cosine:.2}."
        );
    };
    let (scope, conclusion) = if is_everywhere {
        ("", "it")
    } else {
        (" on hidden matrices", "there it")
    };
    format!(
        "With suitable constants, {name} gives the same updates{scope}, so {conclusion} is essentially {name}. That \
         ignores each role's step size and weight decay, the schedule's shape and gradient clipping."
    )
}

/// Returns the equations of both programs, with `-` before those only in `old` and `+` before those
/// only in `new`.
pub fn diff_equations(old: &Program, new: &Program) -> Vec<String> {
    let [old, new] =
        [old, new].map(|program| dsl::export::format_equations(program).join("\n") + "\n");
    let format_change = |change: similar::Change<&str>| {
        let marker = match change.tag() {
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
            ChangeTag::Equal => ' ',
        };
        format!("{marker} {}", change.value().trim_end())
    };
    TextDiff::from_lines(&old, &new)
        .iter_all_changes()
        .map(format_change)
        .collect()
}

/// Describes the mutations from the start program to the last of `ancestors`.
pub fn describe_lineage(ancestors: &[Ancestor]) -> Vec<Block> {
    let mut rows = Vec::new();
    let mut parent: Option<&Ancestor> = None;
    for ancestor in ancestors {
        let changes =
            parent.map_or_default(|parent| diff_equations(&parent.program, &ancestor.program));
        let added_equations: Vec<&str> = changes
            .iter()
            .filter_map(|line| line.strip_prefix("+ "))
            .collect();
        let mutation = match parent {
            None => "start",
            Some(_) if ancestor.mutation == Mutation::None.name() => "normalization",
            Some(_) => &ancestor.mutation,
        };
        rows.push([
            format!("{:.8}", ancestor.hash),
            mutation.into(),
            format_fitness(ancestor.fitness),
            ancestor
                .gain
                .map_or(MISSING.into(), |gain| format!("{gain:+.4}")),
            added_equations.join("; "),
        ]);
        parent = Some(ancestor);
    }
    vec![
        Block::Text("The mutations that led to it in the search. Each gain is from one seed, so small ones are noise.".into()),
        Block::from_rows(["hash", "mutation", "fitness", "gain", "new equations"], rows),
    ]
}
