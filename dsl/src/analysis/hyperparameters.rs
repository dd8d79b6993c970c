//! Identifies the step size and the weight decay of a program in SSA form from its dataflow.

use super::dataflow::{find_constant_factors, find_defining_expr, infer_variable_types};
use crate::ir::{Arg, Constant, Func, Program, STEP_SIZE, Var, WEIGHT_DECAY};

/// Returns the constant named `step_size`, or else a factor of the whole update.
pub(crate) fn find_step_size(program: &Program) -> Option<Constant> {
    let named = program.find_constant(STEP_SIZE);
    named.or_else(|| find_update_factor(program))
}

/// Returns a constant that is a factor of the whole update and has no other use.
pub(crate) fn find_update_factor(program: &Program) -> Option<Constant> {
    let candidates = find_constant_factors(program, program.update_result());
    select_by_name(candidates, STEP_SIZE)
}

/// Returns the constant named `step_size`, unless it is only a factor of the whole update.
pub(crate) fn find_internal_step_size(program: &Program) -> Option<Constant> {
    let step_size = program.find_constant(STEP_SIZE)?;
    (find_update_factor(program).as_ref() != Some(&step_size)).then_some(step_size)
}

/// Returns a constant factor of a multiple of the weights that is added to the update. Where
/// the step size acts inside the program, so may the constant named `weight_decay`.
pub(crate) fn find_weight_decay(program: &Program) -> Option<Constant> {
    if find_internal_step_size(program).is_some()
        && let Some(weight_decay) = program.find_constant(WEIGHT_DECAY)
    {
        return Some(weight_decay);
    }
    struct WorkItem {
        var: Var,
        /// Whether the value that reads `var` affects nothing but the update.
        is_reader_exclusive: bool,
    }
    let mut candidates = Vec::new();
    let mut visited = Vec::new();
    let mut worklist = vec![WorkItem {
        var: program.update_result(),
        is_reader_exclusive: true,
    }];
    while let Some(WorkItem {
        var,
        is_reader_exclusive,
    }) = worklist.pop()
    {
        if visited.contains(&var) {
            continue;
        }
        visited.push(var);
        let Some(expr) = find_defining_expr(program, var) else {
            continue;
        };
        let is_exclusive = is_reader_exclusive && program.is_used_once(var);
        match expr.func() {
            Some(Func::ADD | Func::SUBTRACT) => {
                let factors = expr
                    .vars()
                    .filter(|&term| is_multiple_of_weights(program, term))
                    .flat_map(|term| find_constant_factors(program, term));
                // A constant that is already named `weight_decay` may also feed a reduction, as in
                // LAMB.
                candidates
                    .extend(factors.filter(|factor| is_exclusive || factor.has_name(WEIGHT_DECAY)));
            }
            Some(Func::MULTIPLY | Func::NEGATIVE) => {}
            _ => continue,
        }
        worklist.extend(expr.vars().map(|var| WorkItem {
            var,
            is_reader_exclusive: is_exclusive,
        }));
    }
    select_by_name(candidates, WEIGHT_DECAY)
}

/// Whether `constant` is the rate of an interpolation or is subtracted from 1, directly or through
/// selectors. `program` must be normalized.
pub fn is_used_as_fraction(program: &Program, constant: &Constant) -> bool {
    let mut aliases: Vec<Var> = Vec::new();
    for (statement_index, statement) in program.statements.iter().enumerate() {
        let args = statement.expr.args();
        let is_alias = |arg_index: usize| match args[arg_index] {
            Arg::Var(var) => aliases.contains(&var),
            Arg::Number(_) => {
                (statement_index, arg_index) == (constant.statement_index, constant.arg_index)
            }
        };
        match statement.expr.func() {
            Some(Func::INTERPOLATE) if is_alias(2) => return true,
            Some(Func::SUBTRACT) if args[0] == Arg::Number(1.0) && is_alias(1) => return true,
            None | Some(Func::IF_MATRIX | Func::IF_EMBEDDING | Func::IF_OUTPUT)
                if (0..args.len()).any(is_alias) =>
            {
                aliases.push(statement.target);
            }
            _ => {}
        }
    }
    false
}

/// Whether `var` is the product of the weights and any number of values that are not matrices.
fn is_multiple_of_weights(program: &Program, mut var: Var) -> bool {
    let types = infer_variable_types(program);
    while let Some(expr) = find_defining_expr(program, var) {
        let full_args: Vec<Var> = expr
            .vars()
            .filter(|&arg| types[arg.index()].is_matrix())
            .collect();
        match (expr.func(), &full_args[..]) {
            (Some(Func::MULTIPLY), &[full_arg]) => var = full_arg,
            _ => return false,
        }
    }
    var == Var::W
}

/// Returns the first of `candidates` called `preferred_name`, else the first named one, else the
/// first.
fn select_by_name(candidates: Vec<Constant>, preferred_name: &str) -> Option<Constant> {
    candidates
        .into_iter()
        .min_by_key(|constant| (!constant.has_name(preferred_name), constant.name.is_none()))
}
