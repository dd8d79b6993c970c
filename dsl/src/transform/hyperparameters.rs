//! Exposes the step size and the weight decay as named constants.

use super::constant_names::{name_constant, prepend_constant};
use super::normalize::{DISPLACED_STEP_SIZE, normalize_program};
use super::ssa::{convert_to_ssa, convert_to_unpruned_ssa};
use crate::analysis::hyperparameters::{
    find_internal_step_size, find_step_size, find_weight_decay,
};
use crate::analysis::is_frozen;
use crate::ir::{Arg, Constant, Expr, Func, Program, STEP_SIZE, Var, WEIGHT_DECAY};
use std::sync::Arc;

/// Returns `program` normalized, with a constant `step_size`. If it has none, a factor of the whole
/// update gets that name, or else such a factor is added, equal to 1.
pub fn ensure_step_size(program: &Program) -> Program {
    let mut program = convert_to_ssa(program);
    match find_step_size(&program) {
        Some(constant) => name_constant(&mut program, &constant, STEP_SIZE),
        None => {
            let step_size = prepend_constant(&mut program, STEP_SIZE, 1.0);
            combine_update_with(&mut program, Func::MULTIPLY, Arg::Var(step_size));
        }
    }
    normalize_program(&program)
}

/// The same as [`ensure_step_size`], and with a constant `weight_decay`. If `program` has no weight
/// decay, `step_size * lr * weight_decay * w` is added to its update, with `weight_decay = 0`.
pub fn ensure_weight_decay(program: &Program) -> Program {
    let mut program = convert_to_unpruned_ssa(&ensure_step_size(program));
    if let Some(constant) = find_weight_decay(&program) {
        name_constant(&mut program, &constant, WEIGHT_DECAY);
        return normalize_program(&program);
    }

    let constant = program
        .find_constant(STEP_SIZE)
        .expect("`ensure_step_size` names the step size");
    let step_size = program.statements[constant.statement_index].target;
    let has_frozen_reader = (program.statements.iter())
        .any(|statement| statement.is_frozen && statement.expr.vars().any(|var| var == step_size));
    let is_internal = has_frozen_reader || find_internal_step_size(&program).is_some();
    if !is_internal {
        // The multiplication by the step size moves to the end, so that it also scales the decay term.
        remove_factor(&mut program, step_size);
    }
    let weight_decay = prepend_constant(&mut program, WEIGHT_DECAY, 0.0);
    let mut decay_rate =
        program.append_call(Func::MULTIPLY, &[weight_decay, Var::LR].map(Arg::Var));
    if is_internal {
        decay_rate = program.append_call(Func::MULTIPLY, &[decay_rate, step_size].map(Arg::Var));
    }
    let decay_term = program.append_call(Func::MULTIPLY, &[decay_rate, Var::W].map(Arg::Var));
    combine_update_with(&mut program, Func::ADD, Arg::Var(decay_term));
    if !is_internal {
        combine_update_with(&mut program, Func::MULTIPLY, Arg::Var(step_size));
    }
    normalize_program(&program)
}

/// Sets `constant` to `value`, unless it is frozen.
pub fn tune_constant(program: &mut Program, constant: &Constant, value: f32) {
    if !is_frozen(program, constant) {
        program.set_constant(constant, value);
    }
}

/// Returns the coefficient of decoupled weight decay, or `None` if there is none or it is 0.
pub fn get_weight_decay(program: &Program) -> Option<f32> {
    let constant = find_weight_decay(&convert_to_ssa(program))?;
    (constant.value != 0.0).then_some(constant.value)
}

/// Whether `program` has a constant `step_size` that is more than a factor of the whole update.
pub fn has_internal_step_size(program: &Program) -> bool {
    program.find_variable(STEP_SIZE).is_some()
        && find_internal_step_size(&convert_to_ssa(program)).is_some()
}

/// Keeps the name `step_size` on a factor of the whole update, if it is on one in `parent`. A
/// constant that a mutation has given another use is called `scale` until it is such a factor again.
pub(crate) fn update_step_size_name(child: &mut Program, parent: &Program) {
    // Only the name changes, because the number of names affects later mutations.
    let set_name = |program: &mut Program, var: Var, name: String| {
        Arc::make_mut(&mut program.names)[var.index()] = name;
    };
    let displaced =
        || Some(child.statements[child.find_constant(DISPLACED_STEP_SIZE)?.statement_index].target);
    let Some(var) = child.find_variable(STEP_SIZE).or_else(displaced) else {
        return;
    };
    set_name(child, var, STEP_SIZE.into());
    if has_internal_step_size(child) && !has_internal_step_size(parent) {
        set_name(child, var, child.find_unused_name(DISPLACED_STEP_SIZE));
    }
}

/// Returns `program` with its step size multiplied by `factor`, which must be finite.
pub fn scale_step_size(program: &Program, factor: f32) -> Program {
    let mut scaled = program.clone();
    if factor == 1.0 {
        return scaled;
    }
    if has_internal_step_size(program) {
        scaled = ensure_step_size(program);
        let step_size = scaled
            .find_constant(STEP_SIZE)
            .expect("`ensure_step_size` names the step size");
        scaled.set_constant(
            &step_size,
            (step_size.value * factor).clamp(f32::MIN, f32::MAX),
        );
    } else {
        combine_update_with(&mut scaled, Func::MULTIPLY, Arg::Number(factor));
    }
    scaled
}

/// Replaces the update with `func(update, operand)`.
fn combine_update_with(program: &mut Program, func: Func, operand: Arg) {
    let update = program.append_call(func, &[Arg::Var(program.update_result()), operand]);
    program.set_update_result(update);
}

/// Replaces the single use of `factor`, in which the reader is linear, with 1.
fn remove_factor(program: &mut Program, factor: Var) {
    let reader = program
        .statements
        .iter_mut()
        .find(|statement| statement.expr.vars().any(|var| var == factor))
        .expect("a factor has a reader");
    match reader.expr {
        Expr::Call(Func::MULTIPLY, [x, y, _]) => {
            reader.expr = Expr::Copy(if x == Arg::Var(factor) { y } else { x })
        }
        _ => reader.expr.args_mut()[0] = Arg::Number(1.0),
    }
}
