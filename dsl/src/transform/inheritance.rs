//! Gives an evolved program the comments of its start, and names what the search has added.

use super::constant_names::release_name;
use super::generated_names::strip_number;
use super::naming::name_values_except;
use super::normalize::{DISPLACED_STEP_SIZE, normalize_program};
use crate::analysis::{Graph, Liveness};
use crate::ir::{Program, STEP_SIZE};
use std::collections::HashSet;
use std::sync::Arc;

/// Precedes the description of the start, which may no longer be true.
const HEADER_PREFIX: &str = "Evolved from a program with this description:";

fn list_live_names(program: &Program) -> HashSet<&str> {
    let liveness = Liveness::new(program);
    let statements = liveness
        .statement_indices()
        .map(|index| &program.statements[index]);
    let vars = statements.flat_map(|statement| statement.expr.vars().chain([statement.target]));
    vars.filter_map(|var| program.name(var)).collect()
}

/// Returns the one of `starts` whose names are most like those of `program`.
pub fn find_closest_start<'a>(program: &Program, starts: &'a [Program]) -> Option<&'a Program> {
    let names = list_live_names(program);
    (starts.iter()).min_by_key(|start| names.symmetric_difference(&list_live_names(start)).count())
}

/// Returns `program`, which a search made from one of `starts`, as it is shown to users.
pub fn inherit_annotations(program: &Program, starts: &[Program]) -> Program {
    let mut program = normalize_program(program);
    let Some(start) = find_closest_start(&program, starts) else {
        return name_values_except(&program, |_| false);
    };
    program.comments = start.comments.clone();
    let header = &start.comments.header;
    if header.first().is_some_and(|line| line != HEADER_PREFIX)
        && Graph::new(&program).hash() != Graph::new(start).hash()
    {
        Arc::make_mut(&mut program.comments)
            .header
            .insert(0, HEADER_PREFIX.into());
    }
    let start_names = list_live_names(start);
    // A step size that has gained another use loses its reserved name, but should stay recognizable.
    if start_names.contains(STEP_SIZE)
        && !start_names.contains(DISPLACED_STEP_SIZE)
        && program.find_variable(STEP_SIZE).is_none()
    {
        release_name(&mut program, DISPLACED_STEP_SIZE, "step_scale");
    }
    // New states are called `v3` and so on, and grafts bring names like `rate1` and `left_2`.
    name_values_except(&program, |name| {
        !start_names.contains(name)
            && strip_number(name)
                .is_some_and(|stem| matches!(stem, "v" | "rate") || stem.ends_with('_'))
    })
}
