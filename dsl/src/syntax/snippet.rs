//! Short texts that identify one expression of a program in SSA form, for messages and reports.

use super::fragment::{Fragment, format_expr, format_number};
use crate::analysis::dataflow::find_defining_expr;
use crate::ir::{Arg, Expr, Program, Var};

/// The number of levels of calls that a snippet shows. Deeper temporaries are shown as `...`.
const MAX_DEPTH: usize = 3;

/// Returns the right-hand side of the statement at `statement_index`, with temporaries inlined a
/// few levels deep. `program` must be in SSA form.
pub fn format_statement(program: &Program, statement_index: usize) -> String {
    format_snippet(program, &program.statements[statement_index].expr)
}

/// The same as [`format_statement`], for any `expr` over the variables of `program`.
pub(crate) fn format_snippet(program: &Program, expr: &Expr) -> String {
    format_to_depth(program, expr, MAX_DEPTH).text
}

fn format_to_depth(program: &Program, expr: &Expr, depth: usize) -> Fragment {
    let args = expr.args().iter().map(|&arg| match arg {
        Arg::Number(value) => format_number(value),
        Arg::Var(var) if let Some(name) = find_display_name(program, var) => Fragment::atom(name),
        Arg::Var(var) => match find_defining_expr(program, var) {
            Some(definition) if depth > 1 => format_to_depth(program, definition, depth - 1),
            _ => Fragment::atom("..."),
        },
    });
    format_expr(expr, args.collect())
}

/// Returns the name of `var`, or else that of the state for which it is returned.
fn find_display_name(program: &Program, var: Var) -> Option<&str> {
    program
        .name(var)
        .or_else(|| program.name(program.find_state_of_result(var)?))
}
