//! Dataflow queries on a program in SSA form.

use super::frozen::is_frozen;
use super::type_check::get_parameter_type;
use super::type_inference::{infer_state_types, infer_statement_types};
use crate::ir::function::MAX_ARITY;
use crate::ir::{Arg, Constant, Expr, Func, Program, Type, Var};

/// A call whose arguments are not copies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ResolvedCall {
    pub func: Func,
    pub args: [Arg; MAX_ARITY],
}

/// Returns the expression that defines `var`, or `None` if `var` is a parameter.
pub(crate) fn find_defining_expr(program: &Program, var: Var) -> Option<&Expr> {
    Some(&program.statements[program.find_definition(var)?].expr)
}

/// Follows copies from `arg` to a literal, a parameter or the result of a call.
pub(crate) fn resolve_copies(program: &Program, mut arg: Arg) -> Arg {
    while let Arg::Var(var) = arg
        && let Some(&Expr::Copy(source)) = find_defining_expr(program, var)
    {
        arg = source;
    }
    arg
}

/// Returns the call that computes `arg`, following copies of `arg` and of the call's arguments.
pub(crate) fn resolve_call(program: &Program, arg: Arg) -> Option<ResolvedCall> {
    match *find_defining_expr(program, resolve_copies(program, arg).as_var()?)? {
        Expr::Call(func, args) => Some(ResolvedCall {
            func,
            args: args.map(|arg| resolve_copies(program, arg)),
        }),
        Expr::Copy(_) => None,
    }
}

/// Returns the type of each variable, by its index.
pub(crate) fn infer_variable_types(program: &Program) -> Vec<Type> {
    let state_types = infer_state_types(program);
    let mut types = vec![Type::Scalar; program.variable_count()];
    for parameter in program.parameters() {
        types[parameter.index()] = get_parameter_type(parameter, &state_types);
    }
    let statement_types = infer_statement_types(program, &state_types);
    for (statement, value_type) in program.statements.iter().zip(statement_types) {
        types[statement.target.index()] = value_type;
    }
    types
}

/// Returns the constants that are factors of `product` and affect nothing except through it.
/// Unnamed zeros are excluded, and so are frozen constants other than the step size and weight decay.
pub(crate) fn find_constant_factors(program: &Program, product: Var) -> Vec<Constant> {
    let constants = program.constants();
    let mut factors = Vec::new();
    let mut worklist = vec![product];
    while let Some(var) = worklist.pop() {
        let Some(statement_index) = program.find_definition(var) else {
            continue;
        };
        if !program.is_used_once(var) {
            continue;
        }
        let expr = &program.statements[statement_index].expr;
        // The result is linear in each of this many leading arguments.
        let linear_arg_count = match expr.func() {
            Some(Func::MULTIPLY) => 2,
            None | Some(Func::DIVIDE | Func::NEGATIVE) => 1,
            _ => 0,
        };
        let is_factor = |constant: &&Constant| {
            constant.statement_index == statement_index && constant.arg_index < linear_arg_count
        };
        factors.extend(constants.iter().filter(is_factor).cloned());
        worklist.extend(
            expr.args()[..linear_arg_count]
                .iter()
                .filter_map(|arg| arg.as_var()),
        );
    }
    factors.retain(|constant| constant.value != 0.0 || constant.name.is_some());
    factors.retain(|constant| {
        constant.is_step_size_or_weight_decay() || !is_frozen(program, constant)
    });
    factors
}
