//! Writes a rule that takes stacks of matrices, whose first axis runs over the parameters.

use crate::export::batching::find_input_sums;
use crate::export::calls::{format_broadcast, format_call, format_call_with_sums};
use crate::export::expressions::{Dialect, format_with_extent};
use crate::export::rule::{Assignment, Rule};
use crate::ir::{Extent, Func, Var};
use crate::syntax::fragment::{self, Fragment};

/// The constructor's argument that selects the precision of `orthogonalize`.
pub(super) const ORTHOGONALIZE_DTYPE: &str = "orthogonalize_dtype";

pub(super) const DIALECT: Dialect = Dialect {
    library: "torch",
    format_special_call,
    format_result,
};

fn format_special_call(
    rule: &Rule,
    assignment: &Assignment,
    args: &[Fragment],
) -> Option<Fragment> {
    let expr = &assignment.expr;
    let texts: Vec<String> = args.iter().map(|arg| arg.text.clone()).collect();
    let copy_argument = || Fragment::new(&args[0].text, args[0].precedence);
    let text = match expr.func()? {
        Func::TRANSPOSE if rule.get_extent(expr.args()[0]) == Extent::SINGLE => {
            return Some(copy_argument());
        }
        Func::TRANSPOSE => {
            let transposed = fragment::format_expr(expr, vec![copy_argument()]).text;
            format!("{}mT", transposed.trim_end_matches('T'))
        }
        func @ Func::ORTHOGONALIZE => {
            let arguments = format!("{}, {ORTHOGONALIZE_DTYPE}", texts[0]);
            format_call(func, &[arguments], "w", DIALECT.library)
        }
        func => format_call_with_sums(func, &texts, &find_input_sums(assignment)?.join(", ")),
    };
    Some(Fragment::atom(text))
}

/// The step overwrites its inputs with the results, so no result may be a view of one.
fn format_result(rule: &Rule, var: Var, extent: Extent) -> String {
    let name = rule.prepared.get_name(var);
    match format_with_extent(rule, var, extent) {
        // One number may lack the stack's axis.
        _ if extent == Extent::SINGLE => format_broadcast(name, "w", extent),
        text if text == name && is_input_view(rule, var) => format!("{name}.clone()"),
        text => text,
    }
}

fn is_input_view(rule: &Rule, var: Var) -> bool {
    rule.prepared.program.is_parameter(var)
        || rule.assignments.iter().any(|assignment| {
            assignment.target == var
                && matches!(assignment.expr.func(), None | Some(Func::TRANSPOSE))
                && (assignment.expr.vars()).any(|source| is_input_view(rule, source))
        })
}
