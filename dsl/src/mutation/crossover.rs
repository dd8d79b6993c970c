//! Replaces the definition of a named value by the one that another program has for that name.
//!
//! Programs with a common ancestor share its names, so this copies the donor's changes to one line,
//! and keeps the recipient's changes to all other lines.

use super::block::{Block, insert_call};
use super::kind::Mutation;
use super::mutant::{ScaleParameter, ScaleTarget};
use super::search_space::SearchSpace;
use super::targeted::TargetedChange;
use crate::analysis::type_inference::is_well_typed;
use crate::analysis::{Graph, Liveness};
use crate::ir::{Arg, Expr, Func, Program, Var};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

/// The probability that the new definition applies only to hidden matrices, or only to the rest.
const SINGLE_ROLE_PROBABILITY: f64 = 0.25;

/// Returns the variable of `recipient` that corresponds to the variable `var` of `donor`: the one
/// with the same name, or the new value of the live state with the same name.
pub(crate) fn find_counterpart(donor: &Program, var: Var, recipient: &Program) -> Option<Var> {
    let live_states = Liveness::new(recipient).states;
    let find_state_index = |state: Var| {
        let counterpart = recipient.find_variable(donor.name(state)?)?;
        if !recipient.is_parameter(counterpart) {
            return None;
        }
        let state_index = counterpart.state_index()?;
        live_states[state_index].then_some(state_index)
    };
    if donor.is_parameter(var) {
        return var
            .state_index()
            .and(find_state_index(var))
            .map(Var::from_state_index);
    }
    let counterpart = match donor.find_state_of_result(var) {
        Some(state) => recipient.state_result(find_state_index(state)?),
        None => recipient.find_variable(donor.name(var)?)?,
    };
    (!recipient.is_parameter(counterpart)).then_some(counterpart)
}

/// Changes `program` toward `donor`. Both are in SSA form. Returns `None` if that does not apply, in
/// which case `program` may be partly changed.
pub(super) fn cross_programs(
    program: &mut Program,
    donor: &Program,
    space: &SearchSpace,
    rng: &mut impl Rng,
) -> Option<TargetedChange> {
    let root = donor.statements.choose(rng)?;
    let statement_index =
        program.find_definition(find_counterpart(donor, root.target, program)?)?;
    let mut change = TargetedChange {
        mutation: Mutation::Crossover,
        scale_parameter: None,
    };
    let parent_hash = Graph::new(program).hash();
    let is_changed =
        |child: &Program| is_well_typed(child) && Graph::new(child).hash() != parent_hash;
    if !root.expr.is_call() {
        program.statements[statement_index].expr = root.expr;
        return is_changed(program).then_some(change);
    }
    let block = Block::new(donor, root.target, |var| {
        find_counterpart(donor, var, program).is_some_and(|counterpart| {
            program
                .find_definition(counterpart)
                .is_none_or(|index| index < statement_index)
        })
    });
    let copy = block.insert_copy(donor, program, statement_index, space, |program, input| {
        find_counterpart(donor, input, program).expect("an input has a counterpart")
    })?;
    let replaced_index = statement_index + block.statements.len();
    let replaced = program.statements[replaced_index];
    // The copy is assigned to the replaced variable, so that the line keeps its name.
    let mut child = program.clone();
    child.statements.remove(replaced_index);
    child.renumber_variables(|var| if var == copy { replaced.target } else { var });
    if !is_changed(&child) {
        return None;
    }
    let has_functions = [Func::IF_MATRIX, Func::MULTIPLY]
        .iter()
        .all(|func| space.functions.contains(func));
    if let Some(func) = replaced.expr.func()
        && has_functions
        && rng.random_bool(SINGLE_ROLE_PROBABILITY)
    {
        let mut args = [
            insert_call(
                program,
                replaced_index,
                Func::MULTIPLY,
                &[Arg::Var(copy), Arg::Number(1.0)],
            ),
            insert_call(program, replaced_index + 1, func, replaced.expr.args()),
        ];
        args.rotate_left(rng.random_range(0..2));
        program.statements[replaced_index + 2].expr = Expr::call(Func::IF_MATRIX, &args);
        change.scale_parameter = Some(ScaleParameter {
            target: ScaleTarget::SameNorm,
            statement_index: replaced_index,
        });
    } else {
        *program = child;
    }
    space.is_within_line_limit(program).then_some(change)
}
