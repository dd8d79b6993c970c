//! Removes a call by replacing it with one of its arguments.

use crate::analysis::dataflow::infer_variable_types;
use crate::analysis::keeps_frozen_lines;
use crate::analysis::type_inference::is_well_typed;
use crate::ir::{Arg, Expr, Func, Program, Statement, Type};
use crate::syntax::format_snippet;

/// A program in which one call is replaced.
#[derive(Clone, Debug)]
pub struct Bypass {
    /// The changed program.
    pub program: Program,
    /// The source text of the value that replaces the call.
    pub replacement: String,
}

/// Returns the bypasses of the call at `statement_index` that are well-typed and keep the frozen
/// lines. `program` must be in SSA form.
///
/// A matrix is replaced by each argument of its shape, and any other value by each argument that is
/// not a matrix. If there is no such argument, a square is replaced by the identity and any other
/// value by 1.
pub fn list_bypasses(program: &Program, statement_index: usize) -> Vec<Bypass> {
    let types = infer_variable_types(program);
    let Statement { target, expr, .. } = program.statements[statement_index];
    let get_shape = |arg: Arg| {
        arg.as_var()
            .map(|var| types[var.index()])
            .filter(|arg_type| arg_type.is_matrix())
    };
    let shape = get_shape(Arg::Var(target));
    let candidates = match expr.func() {
        Some(func) if func.get_selector().is_some() => &func.get_branches(expr.args())[..],
        _ => expr.args(),
    };
    let mut replacements: Vec<Expr> = (candidates.iter())
        .filter(|&&arg| get_shape(arg) == shape)
        .map(|&arg| Expr::Copy(arg))
        .collect();
    replacements.dedup();
    if replacements.is_empty() {
        replacements.push(match shape {
            Some(Type::Left) if !candidates.is_empty() => Expr::call(Func::LEFT_IDENTITY, &[]),
            Some(Type::Right) if !candidates.is_empty() => Expr::call(Func::RIGHT_IDENTITY, &[]),
            _ => Expr::Copy(Arg::Number(1.0)),
        });
    }
    replacements
        .into_iter()
        .map(|expr| Bypass {
            program: program.with_expr(statement_index, expr),
            replacement: format_snippet(program, &expr),
        })
        .filter(|bypass| {
            is_well_typed(&bypass.program) && keeps_frozen_lines(&bypass.program, program)
        })
        .collect()
}
