//! Writes a rule as one Python expression for each line of the program.

use super::calls::{format_broadcast, format_call, format_yield, list_global_sums};
use super::guard::{Block, Guard};
use super::rule::{Assignment, Rule};
use crate::ir::{Arg, Expr, Extent, Func, Var};
use crate::syntax::fragment::{self, Fragment};
use std::collections::HashMap;

/// What differs between the frameworks' expressions.
pub(super) struct Dialect {
    /// The module that `np` stands for in the function table.
    pub library: &'static str,
    /// Formats a call that the framework spells in its own way, given its arguments.
    pub format_special_call: fn(&Rule, &Assignment, &[Fragment]) -> Option<Fragment>,
    /// Formats a variable as a result of the given extent.
    pub format_result: fn(&Rule, Var, Extent) -> String,
}

/// The body of `rule`, which returns the update and the new buffers.
pub(super) fn write_expressions(rule: &Rule, dialect: &Dialect) -> Vec<Block> {
    let mut nested = HashMap::new();
    let mut blocks = Vec::new();
    for assignments in rule.assignments.chunk_by(|a, b| a.guard == b.guard) {
        let lines = assignments
            .iter()
            .flat_map(|assignment| write_assignment(rule, dialect, assignment, &mut nested));
        blocks.push(Block {
            guard: assignments[0].guard.clone(),
            lines: lines.collect(),
        });
    }
    let format_result = |var, extent| (dialect.format_result)(rule, var, extent);
    let update = rule.prepared.program.update_result();
    let mut results = vec![format_result(update, Extent::FULL)];
    results.extend((rule.buffers.iter()).map(|buffer| format_result(buffer.result, buffer.extent)));
    blocks.push(Block {
        guard: Guard::always(),
        lines: vec![format!("return [{}]", results.join(", "))],
    });
    blocks
}

/// The name of `var`, broadcast to `extent` unless it has that extent.
pub(super) fn format_with_extent(rule: &Rule, var: Var, extent: Extent) -> String {
    match rule.prepared.get_name(var) {
        name if rule.get_extent(Arg::Var(var)) == extent => name.to_owned(),
        name => format_broadcast(name, "w", extent),
    }
}

/// Returns the lines for `assignment`. A nested temporary has none, and is added to `nested`.
fn write_assignment(
    rule: &Rule,
    dialect: &Dialect,
    assignment: &Assignment,
    nested: &mut HashMap<Var, Fragment>,
) -> Vec<String> {
    let Assignment { target, expr, .. } = *assignment;
    // Python's own arithmetic is not float32, so a number stays bare only beside an array.
    let allows_numbers = expr.vars().next().is_some() && expr.func().is_some_and(is_arithmetic);
    let mut args = Vec::new();
    for (arg_index, &arg) in expr.args().iter().enumerate() {
        let value = match arg {
            Arg::Number(value) if allows_numbers => format_number(value),
            Arg::Number(value) => Fragment::atom(format!("_to_scalar({value:?})")),
            Arg::Var(var) => nested
                .remove(&var)
                .unwrap_or_else(|| Fragment::atom(rule.prepared.get_name(var))),
        };
        args.push(match rule.find_broadcast(assignment, arg_index) {
            Some(extent) => Fragment::atom(format_broadcast(&value.text, "w", extent)),
            None => value,
        });
    }
    let mut lines = Vec::new();
    let value = (dialect.format_special_call)(rule, assignment, &args).unwrap_or_else(|| {
        let sums: Vec<String> = (expr.func().into_iter())
            .flat_map(list_global_sums)
            .map(|sum| sum.operands.map(|index| args[index].text.as_str()))
            .map(|[x, y]| format!("{}.sum({x} * {y})", dialect.library))
            .collect();
        if !sums.is_empty() {
            lines.push(format_yield(target, &sums));
        }
        format_value(&expr, args, dialect.library)
    });
    if rule.prepared.is_nested(target) {
        nested.insert(target, value);
    } else {
        let name = rule.prepared.get_name(target);
        lines.push(format!("{name} = {}", value.text));
    }
    lines
}

fn format_value(expr: &Expr, args: Vec<Fragment>, library: &str) -> Fragment {
    match expr.func() {
        Some(func) if !has_python_operator(func) || expr.vars().next().is_none() => {
            let args: Vec<String> = args.into_iter().map(|arg| arg.text).collect();
            Fragment::atom(format_call(func, &args, "w", library))
        }
        _ => fragment::format_expr(expr, args),
    }
}

/// Always a float literal: JAX computes integer powers differently.
fn format_number(value: f32) -> Fragment {
    Fragment::new(
        format!("{value:?}"),
        fragment::format_number(value).precedence,
    )
}

fn is_arithmetic(func: Func) -> bool {
    func.operator.is_some()
}

/// The language's `/` adds an epsilon, so it is not Python's.
fn has_python_operator(func: Func) -> bool {
    matches!(func, Func::NEGATIVE | Func::TRANSPOSE)
        || (is_arithmetic(func) && func != Func::DIVIDE)
}
