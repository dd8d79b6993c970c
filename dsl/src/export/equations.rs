//! A program as a few equations, with its constants inlined.

use crate::analysis::Liveness;
use crate::analysis::ranges::find_implicit_absolute_values;
use crate::ir::{Arg, Expr, Func, Program, Var};
use crate::syntax::fragment::{Fragment, format_explicit_expr, format_number};
use crate::transform::convert_to_ssa;
use std::collections::{HashMap, HashSet};

/// The formatting functions of one output language.
pub(super) struct Notation {
    pub format_name: fn(&str) -> String,
    pub format_number: fn(f32) -> Fragment,
    /// The flag says whether the function takes the absolute value of a signed argument.
    pub format_expr: fn(&Expr, Vec<Fragment>, bool) -> Fragment,
    /// A subexpression longer than this many bytes gets its own equation.
    pub max_inline_length: usize,
    /// Whether a selector may be a subexpression.
    pub inlines_selectors: bool,
}

const PLAIN_TEXT: Notation = Notation {
    format_name: str::to_owned,
    format_number,
    format_expr: format_explicit_expr,
    max_inline_length: 60,
    inlines_selectors: true,
};

/// `name = value`, with both sides formatted.
pub(super) struct Equation {
    pub name: String,
    pub value: String,
}

/// A result of the program whose equation has not been written yet.
struct PendingResult {
    var: Var,
    name: String,
}

/// Returns one equation for each live state, for the update, for any evaluation weights, and for each
/// subexpression that is shared or long. A prime marks a state's new value.
pub fn format_equations(program: &Program) -> Vec<String> {
    build_equations(program, &PLAIN_TEXT)
        .into_iter()
        .map(|Equation { name, value }| format!("{name} = {value}"))
        .collect()
}

/// Returns the equations of [`format_equations`] in `notation`.
pub(super) fn build_equations(program: &Program, notation: &Notation) -> Vec<Equation> {
    let liveness = Liveness::new(program);
    let program = convert_to_ssa(program);
    let mut separate_vars = HashSet::new();
    loop {
        match try_build_equations(&program, &liveness, notation, &separate_vars) {
            Ok(equations) => return equations,
            Err(named_vars) => separate_vars.extend(named_vars),
        }
    }
}

/// Gives each of `separate_vars` its own equation. The error has named values that should also get
/// one, because a long subexpression without a name contains them.
fn try_build_equations(
    program: &Program,
    liveness: &Liveness,
    notation: &Notation,
    separate_vars: &HashSet<Var>,
) -> Result<Vec<Equation>, Vec<Var>> {
    let mut fragments: HashMap<Var, Fragment> = program
        .parameters()
        .zip(&*program.names)
        .map(|(parameter, name)| (parameter, Fragment::atom((notation.format_name)(name))))
        .collect();
    let mut pending_results: Vec<PendingResult> = liveness
        .state_indices()
        .map(|state_index| PendingResult {
            var: program.state_result(state_index),
            name: format!(
                "{}'",
                program.names[Var::from_state_index(state_index).index()]
            ),
        })
        .collect();
    pending_results.push(PendingResult {
        var: program.update_result(),
        name: "update".into(),
    });
    pending_results.extend(program.evaluation_result().map(|var| PendingResult {
        var,
        name: "evaluation_weights".into(),
    }));

    let mut equations = Vec::new();
    let absolute_value_indices = find_implicit_absolute_values(program);
    let mut inlined_names: HashMap<Var, Vec<Var>> = HashMap::new();
    for (index, statement) in program.statements.iter().enumerate() {
        let target = statement.target;
        let args = statement.expr.args().iter().map(|arg| match *arg {
            Arg::Var(var) => fragments[&var].clone(),
            Arg::Number(value) => (notation.format_number)(value),
        });
        let fragment = (notation.format_expr)(
            &statement.expr,
            args.collect(),
            absolute_value_indices.contains(&index),
        );
        let is_selector = (statement.expr.func()).is_some_and(|func| func.get_selector().is_some());
        let is_short = fragment.text.len() <= notation.max_inline_length;
        let is_inlined = !statement.expr.is_call()
            || (statement.expr.func() == Some(Func::TRANSPOSE) && program.name(target).is_none())
            || (program.count_reads(target) <= 1
                && is_short
                && !separate_vars.contains(&target)
                && (notation.inlines_selectors || !is_selector));
        let mut named_vars = Vec::from_iter(
            (statement.expr.vars()).flat_map(|var| inlined_names.remove(&var).unwrap_or_default()),
        );
        let name = match pending_results
            .iter()
            .position(|result| result.var == target)
        {
            Some(index) => pending_results.remove(index).name,
            None if is_inlined => {
                if statement.expr.is_call() && program.name(target).is_some() {
                    named_vars = vec![target];
                }
                inlined_names.insert(target, named_vars);
                fragments.insert(target, fragment);
                continue;
            }
            None => match program.name(target) {
                Some(name) if !matches!(name, "update" | "evaluation_weights") => name.to_owned(),
                _ if !is_short && !named_vars.is_empty() => return Err(named_vars),
                _ => program.find_unused_name(&format!("a{}", equations.len() + 1)),
            },
        };
        let name = (notation.format_name)(&name);
        fragments.insert(target, Fragment::atom(&name));
        equations.push(Equation {
            name,
            value: fragment.text,
        });
    }
    // The remaining results are parameters, or are equal to an earlier result.
    equations.extend(pending_results.into_iter().map(|result| Equation {
        name: (notation.format_name)(&result.name),
        value: fragments[&result.var].text.clone(),
    }));
    Ok(equations)
}
