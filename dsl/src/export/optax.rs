//! The Optax export. Its rules take one tensor, and return the update and the new buffers.

use super::expressions::{Dialect, format_with_extent, write_expressions};
use super::rule::{Assignment, Rule};
use super::templates::{self, Framework};
use crate::ir::{Func, Program};
use crate::syntax::fragment::Fragment;

const DIALECT: Dialect = Dialect {
    library: "jnp",
    format_special_call,
    format_result: format_with_extent,
};

const OPTAX: Framework = Framework {
    template: "optax/transformation",
    library: DIALECT.library,
    redefined_functions: &[Func::DIVIDE],
    // JAX compiles the step once for each combination of these conditions.
    max_branched_condition_count: 4,
    write_rule: |rule| write_expressions(rule, &DIALECT),
    list_extra_parameters: |_| Vec::new(),
};

/// A Python file with a function `name` that returns an Optax transformation.
/// `is_python_name(name)` must hold.
pub fn generate_optax(program: &Program, name: &str) -> String {
    templates::render_file(&OPTAX, program, name)
}

/// A selector whose condition has no branch computes both sides.
fn format_special_call(
    rule: &Rule,
    assignment: &Assignment,
    args: &[Fragment],
) -> Option<Fragment> {
    let expr = &assignment.expr;
    if expr.func() != Some(Func::IF_EVERY) {
        return None;
    }
    let index = rule.prepared.find_condition(expr)?;
    let condition = rule.prepared.list_condition_names()[index];
    let [first, second] = [&args[1].text, &args[2].text];
    Some(Fragment::atom(format!(
        "jnp.where({condition}, {first}, {second})"
    )))
}
