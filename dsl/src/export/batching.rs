//! How the PyTorch export passes many parameters to one call of a rule.

use super::calls::{is_elementwise, list_global_sums};
use super::guard::Guard;
use super::rule::{Assignment, Rule};
use crate::ir::{Arg, Extent, Type, Var};
use std::collections::BTreeSet;

/// The full values inside one expression or one call of `orthogonalize`.
const FULL_SCRATCH_COUNT: usize = 3;
/// The squares inside a decomposition.
const SQUARE_SCRATCH_COUNT: usize = 8;

/// Whether `rule` takes matrices of one shape as a stack. Otherwise it is element-wise, and takes
/// lists of tensors of any shape.
pub(super) fn takes_stacks(rule: &Rule) -> bool {
    let mut functions = (rule.assignments.iter()).filter_map(|assignment| assignment.expr.func());
    functions.any(|func| !is_elementwise(func) && !func.is_global_reduction)
        || (rule.buffers.iter()).any(|buffer| buffer.extent != Extent::FULL)
}

/// Estimates how many full, left and right values a call of `rule` holds at a time.
pub(super) fn count_temporaries(rule: &Rule) -> [usize; 3] {
    let named_extents = (rule.assignments.iter())
        .filter(|assignment| {
            assignment.expr.is_call() && !rule.prepared.is_nested(assignment.target)
        })
        .map(|assignment| rule.get_extent(Arg::Var(assignment.target)));
    let extents: Vec<Extent> = (rule.buffers.iter().map(|buffer| buffer.extent))
        .chain([Extent::FULL; 2])
        .chain(named_extents)
        .collect();
    let count_values = |value_type| {
        let expected = Extent::from_type(value_type);
        let matches = |extent: &&Extent| **extent == expected || extent.transpose() == expected;
        extents.iter().filter(matches).count()
    };
    let count_squares = |value_type| {
        let has_type = |var| rule.prepared.get_type(var) == value_type;
        let has_squares = rule.list_reads().any(has_type);
        count_values(value_type) + usize::from(has_squares) * SQUARE_SCRATCH_COUNT
    };
    [
        count_values(Type::Full) + FULL_SCRATCH_COUNT,
        count_squares(Type::Left),
        count_squares(Type::Right),
    ]
}

/// If `assignment` needs sums over all tensors in every step, and these read only `w` and `g`, returns
/// their names. A step computes such *input sums* first, so that rules need not wait for each other.
pub(super) fn find_input_sums(assignment: &Assignment) -> Option<Vec<&'static str>> {
    let Assignment { expr, guard, .. } = assignment;
    let func =
        (expr.func()).filter(|func| func.is_global_reduction && *guard == Guard::always())?;
    let sums = list_global_sums(func).into_iter();
    sums.map(
        |sum| match sum.operands.map(|index| expr.args()[index].as_var()) {
            [Some(Var::G), Some(Var::G)] => Some("_g_dot_g"),
            [Some(Var::W), Some(Var::W)] => Some("_w_dot_w"),
            [Some(Var::W), Some(Var::G)] | [Some(Var::G), Some(Var::W)] => Some("_w_dot_g"),
            _ => None,
        },
    )
    .collect()
}

/// The names of the input sums, which are the same in every rule of a program.
pub(super) fn list_input_sums(rule: &Rule) -> BTreeSet<&'static str> {
    rule.assignments
        .iter()
        .filter_map(find_input_sums)
        .flatten()
        .collect()
}
