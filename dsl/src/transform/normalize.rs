//! Normalization of a program for display.

use super::constant_names::release_name;
use super::ssa::{convert_to_ssa, convert_to_unpruned_ssa};
use crate::analysis::hyperparameters::{find_step_size, find_weight_decay};
use crate::analysis::liveness::Liveness;
use crate::ir::{Program, STEP_SIZE, Var, WEIGHT_DECAY};

/// The new name of a variable that is called `step_size` but is not the step size.
pub(super) const DISPLACED_STEP_SIZE: &str = "scale";

/// Returns `program` pruned and reordered for reading, with one meaning for each name: only a
/// state's new value reuses a variable. Dead states are removed, down to two.
pub fn normalize_program(program: &Program) -> Program {
    let live_states = Liveness::new(program).states;
    let mut normalized = convert_to_ssa(program);
    reorder_statements(&mut normalized);
    for (state_index, state) in program.states().enumerate() {
        if live_states[state_index] {
            assign_state_in_place(&mut normalized, state_index);
        } else {
            normalized.set_state_result(state_index, state);
        }
    }
    for state_index in (0..program.state_count).rev() {
        if !live_states[state_index] && normalized.state_count > Var::MIN_STATE_COUNT {
            normalized.remove_state(state_index);
        }
    }
    correct_reserved_names(&mut normalized);
    normalized
}

/// Moves constants to the start, and each temporary with one use directly before its reader, where
/// the printer inlines it. `program` must be in SSA form.
fn reorder_statements(program: &mut Program) {
    let (mut order, call_indices): (Vec<usize>, Vec<usize>) =
        (0..program.statements.len()).partition(|&index| !program.statements[index].expr.is_call());
    for index in call_indices {
        let target = program.statements[index].target;
        if program.name(target).is_some()
            || !program.is_used_once(target)
            || program.results.contains(&target)
        {
            push_in_post_order(program, index, &mut order);
        }
    }
    program.statements = order
        .into_iter()
        .map(|index| program.statements[index])
        .collect();
}

/// Appends `statement_index` to `order`, after those of its dependencies that `order` lacks.
fn push_in_post_order(program: &Program, statement_index: usize, order: &mut Vec<usize>) {
    for var in program.statements[statement_index].expr.vars() {
        if let Some(definition_index) = program.find_definition(var)
            && !order.contains(&definition_index)
        {
            push_in_post_order(program, definition_index, order);
        }
    }
    order.push(statement_index);
}

/// Assigns a state's new value to the state's own variable, unless the old value is still needed
/// afterwards or the new value is returned twice.
fn assign_state_in_place(program: &mut Program, state_index: usize) {
    let state = Var::from_state_index(state_index);
    let result = program.state_result(state_index);
    let Some(definition_index) = program.find_definition(result) else {
        return;
    };
    let is_returned_once = program
        .results
        .iter()
        .filter(|&&other| other == result)
        .count()
        == 1;
    let is_old_value_needed = program.results.contains(&state)
        || program.statements[definition_index + 1..]
            .iter()
            .any(|statement| statement.expr.vars().any(|var| var == state));
    if is_returned_once && !is_old_value_needed {
        let substitute = |var| if var == result { state } else { var };
        for statement in &mut program.statements {
            statement.target = substitute(statement.target);
            statement.expr.map_vars(substitute);
        }
        program.set_state_result(state_index, state);
    }
}

/// Renames a variable called `step_size` or `weight_decay` that does not act as such, and calls an
/// unnamed update `update`.
fn correct_reserved_names(program: &mut Program) {
    let ssa = convert_to_unpruned_ssa(program);
    if !find_step_size(&ssa).is_some_and(|constant| constant.has_name(STEP_SIZE)) {
        release_name(program, STEP_SIZE, DISPLACED_STEP_SIZE);
    }
    if !find_weight_decay(&ssa).is_some_and(|constant| constant.has_name(WEIGHT_DECAY)) {
        release_name(program, WEIGHT_DECAY, "decay_rate");
    }
    let update = program.update_result();
    if program.name(update).is_none() {
        release_name(program, "update", "");
        program.rename_variable(update, "update");
    }
}
