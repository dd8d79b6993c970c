//! Conversion to static single assignment (SSA) form.

use super::prune::prune;
use crate::analysis::dataflow::find_defining_expr;
use crate::ir::{Arg, Expr, Program, STEP_SIZE, Statement, Var};

/// Returns `program` pruned and in SSA form: each statement assigns a new variable, and no
/// statement copies a variable.
pub fn convert_to_ssa(program: &Program) -> Program {
    convert_to_unpruned_ssa(&prune(program))
}

/// Converts `program` to SSA form without pruning. A name goes to the last value assigned to it, but
/// `step_size` stays with its last constant. A copy passes its name to a call that has none.
pub(super) fn convert_to_unpruned_ssa(program: &Program) -> Program {
    let mut ssa =
        Program::from_parameter_names(program.names[..program.parameter_count()].to_vec());
    ssa.comments = program.comments.clone();
    // Maps each variable of `program` to the variable of `ssa` that holds its current value.
    let mut current_values: Vec<Var> = program.variables().collect();
    for (statement_index, mut statement) in program.statements.iter().copied().enumerate() {
        statement.expr.map_vars(|var| current_values[var.index()]);
        let target = statement.target;
        let later_statements = &program.statements[statement_index + 1..];
        let is_step_size = program.name(target) == Some(STEP_SIZE) && !statement.expr.is_call();
        let takes_name = |later: &Statement| {
            later.target == target
                && (!is_step_size || matches!(later.expr, Expr::Copy(Arg::Number(_))))
        };
        let keeps_name = !program.is_parameter(target) && !later_statements.iter().any(takes_name);
        let name =
            (program.name(target)).filter(|name| keeps_name && ssa.find_variable(name).is_none());
        if let Expr::Copy(Arg::Var(source)) = statement.expr {
            current_values[target.index()] = source;
            if let Some(name) = name
                && ssa.name(source).is_none()
                && find_defining_expr(&ssa, source).is_some_and(Expr::is_call)
            {
                ssa.rename_variable(source, name);
            }
            continue;
        }
        statement.target = ssa.declare_variable(name.unwrap_or_default());
        current_values[target.index()] = statement.target;
        ssa.statements.push(statement);
    }
    ssa.results = (program.results.iter())
        .map(|result| current_values[result.index()])
        .collect();
    ssa
}
