//! Removes a role selector whose choice other selectors have already made.

use super::emitter::Emitter;
use crate::ir::function::Selector;
use crate::ir::{Arg, Func, Program, TensorRole, Var};

fn get_selected_role(func: Func) -> Option<TensorRole> {
    match func.get_selector()? {
        Selector::Role(role) => Some(role),
        _ => None,
    }
}

/// Returns at least the roles for which the value of `var` is used.
fn list_reading_roles(program: &Program, mut var: Var) -> Vec<TensorRole> {
    let mut roles = TensorRole::ALL.to_vec();
    while program.is_used_once(var)
        && let Some(reader) = (program.statements.iter())
            .find(|statement| statement.expr.vars().any(|read| read == var))
        && let Some(func) = reader.expr.func()
        && !func.is_global_reduction
    {
        if let Some(selected) = get_selected_role(func) {
            let is_first_branch = reader.expr.args()[0] == Arg::Var(var);
            roles.retain(|&role| (role == selected) == is_first_branch);
        }
        var = reader.target;
    }
    roles
}

/// Follows the role selectors that compute `arg` to the branch that they take for `role`.
fn resolve_branch(emitter: &Emitter, mut arg: Arg, role: TensorRole) -> Arg {
    while let Some(call) = emitter.resolve_call(arg)
        && let Some(selected) = get_selected_role(call.func)
    {
        arg = call.args[usize::from(selected != role)];
    }
    arg
}

/// Replaces a role selector by a branch that has its value for every role that reads it.
pub(super) fn remove_role_selector(emitter: &mut Emitter) -> Option<Arg> {
    let statement = emitter.get_statement();
    get_selected_role(statement.expr.func()?)?;
    let roles = list_reading_roles(emitter.program, statement.target);
    let selector = Arg::Var(statement.target);
    statement.expr.args().iter().copied().find(|&branch| {
        emitter.get_type(branch) == emitter.get_type(selector)
            && roles.iter().all(|&role| {
                resolve_branch(emitter, branch, role) == resolve_branch(emitter, selector, role)
            })
    })
}
