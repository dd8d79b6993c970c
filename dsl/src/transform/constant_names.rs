//! Gives a constant an exact name, renaming any variable that already has it.

use crate::ir::{Arg, Constant, Expr, Program, Statement, Var};

/// The new name of a variable that loses its name to a constant.
const DISPLACED_NAME: &str = "constant";

/// Renames the variable called `name`, if there is one, to `replacement`. An empty `replacement`
/// makes it a temporary, except that a parameter always keeps some name.
pub(super) fn release_name(program: &mut Program, name: &str, replacement: &str) {
    if let Some(var) = program.find_variable(name) {
        if replacement.is_empty() && program.is_parameter(var) {
            program.rename_variable(var, "input");
        } else {
            program.rename_variable(var, replacement);
        }
    }
}

/// Inserts `name = value` as the first statement, and returns its variable.
pub(super) fn prepend_constant(program: &mut Program, name: &str, value: f32) -> Var {
    release_name(program, name, DISPLACED_NAME);
    let target = program.declare_variable(name);
    program
        .statements
        .insert(0, Statement::new(target, Expr::Copy(Arg::Number(value))));
    target
}

/// Gives `constant` the name `name`. A literal inside a call moves to a new first statement, which
/// invalidates every [`Constant`] of `program`.
pub(super) fn name_constant(program: &mut Program, constant: &Constant, name: &str) {
    let Statement { target, expr, .. } = program.statements[constant.statement_index];
    if expr.is_call() {
        let var = prepend_constant(program, name, constant.value);
        let call = &mut program.statements[constant.statement_index + 1].expr;
        call.args_mut()[constant.arg_index] = Arg::Var(var);
    } else if program.name(target) != Some(name) {
        release_name(program, name, DISPLACED_NAME);
        program.rename_variable(target, name);
    }
}
