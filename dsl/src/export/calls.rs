//! Python definitions and calls of the language's functions, from their spellings in the table.

use super::names::split_words;
use crate::ir::{Axis, Extent, Func, Var};

/// A dot product over all tensors, of two arguments of a call.
#[derive(Clone, Copy)]
pub(super) struct GlobalSum {
    /// Its name in the table's spelling.
    name: &'static str,
    /// The indices of the two arguments.
    pub operands: [usize; 2],
}

/// The sums over all tensors that `func` needs.
pub(super) fn list_global_sums(func: Func) -> Vec<GlobalSum> {
    [("xx", [0, 0]), ("xy", [0, 1]), ("yy", [1, 1])]
        .into_iter()
        .filter(|(name, _)| is_in_spelling(func, name))
        .map(|(name, operands)| GlobalSum { name, operands })
        .collect()
}

/// The line with which a rule exchanges its `parts` of the sums that `target` needs for the totals.
/// The index orders the exchanges of rules that skip some.
pub(super) fn format_yield(target: Var, parts: &[String]) -> String {
    format!("_sums = yield {}, [{}]", target.index(), parts.join(", "))
}

/// Whether each entry of the result depends only on the step and the same entry of the arguments.
pub(super) fn is_elementwise(func: Func) -> bool {
    func.is_elementwise() || func.get_selector().is_some() || is_rule_parameter(func)
}

/// Whether the spelling of `func` is the name of a parameter of the rules.
pub(super) fn is_rule_parameter(func: Func) -> bool {
    matches!(func, Func::STEP | Func::PROGRESS)
}

/// A Python string such as `"R x 1"`.
pub(super) fn format_extent(extent: Extent) -> String {
    let [rows, columns] = [extent.rows, extent.columns].map(|axis| match axis {
        Some(Axis::Rows) => 'R',
        Some(Axis::Columns) => 'C',
        None => '1',
    });
    format!("\"{rows} x {columns}\"")
}

/// An expression that broadcasts `value` to the shape that `extent` has for the tensor `weights`.
pub(super) fn format_broadcast(value: &str, weights: &str, extent: Extent) -> String {
    format!("_broadcast({value}, {weights}, {})", format_extent(extent))
}

fn is_in_spelling(func: Func, name: &str) -> bool {
    split_words(func.python_template).any(|word| word == name)
}

/// The parameters of the definition of `func` that stand for tensors.
fn list_tensor_parameters(func: Func) -> impl Iterator<Item = &'static str> {
    ["x", "y", "a"]
        .into_iter()
        .filter(move |name| is_in_spelling(func, name))
}

/// The definition of `func` for one tensor, unless `library` has a function of that name and
/// meaning, or the templates define `_NAME`.
pub(super) fn format_definition(func: Func, library: &str) -> Option<String> {
    if func.python_template.is_empty() || is_in_spelling(func, &format!("_{}", func.name)) {
        return None;
    }
    let sums = list_global_sums(func).into_iter().map(|sum| sum.name);
    let parameters: Vec<&str> = list_tensor_parameters(func).chain(sums).collect();
    let body = func.python_template.replace("np.", &format!("{library}."));
    Some(format!(
        "def _{}({}):\n    return {body}",
        func.name,
        parameters.join(", ")
    ))
}

/// A call of `func` for one tensor. A function that has no arguments but depends on the tensor's
/// shape gets `weights`, and one that needs sums over all tensors reads them from `_sums`.
pub(super) fn format_call(func: Func, args: &[String], weights: &str, library: &str) -> String {
    match func {
        _ if is_rule_parameter(func) => func.python_template.into(),
        _ if func.python_template.is_empty() => {
            format!("{library}.{}({})", func.name, args.join(", "))
        }
        Func::MATMUL => args.join(" @ "),
        _ => format_helper_call(func, args, weights, "*_sums"),
    }
}

/// A call of `func`, which needs sums over all tensors, with `sums` as their arguments.
pub(super) fn format_call_with_sums(func: Func, args: &[String], sums: &str) -> String {
    format_helper_call(func, args, "", sums)
}

fn format_helper_call(func: Func, args: &[String], weights: &str, sums: &str) -> String {
    let mut arguments: Vec<&str> = (0..list_tensor_parameters(func).count())
        .map(|index| args.get(index).map_or(weights, String::as_str))
        .collect();
    arguments.extend(func.is_global_reduction.then_some(sums));
    format!("_{}({})", func.name, arguments.join(", "))
}
