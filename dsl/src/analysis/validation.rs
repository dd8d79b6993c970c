//! Checked construction of a program from its parts, for decoding stored programs.

use super::type_error::{LocatedTypeError, Location};
use super::type_inference::check_types;
use crate::ir::{Arg, Expr, IrError, MAX_STATE_COUNT, Program, Statement, Var};
use std::collections::HashSet;
use std::sync::Arc;

/// A statement adds at most four nodes to a graph, whose node indices are 16 bits wide.
const MAX_STATEMENT_COUNT: usize = 10_000;

/// Builds the program whose [`Program::statements`], [`Program::results`],
/// [`Program::state_count`] and [`Program::names`] return exactly these arguments.
///
/// # Errors
/// If a limit is exceeded, a name is invalid or repeated, a number is not finite, or the program
/// does not type-check.
pub fn build_program(
    statements: Vec<Statement>,
    results: Vec<Var>,
    state_count: usize,
    names: Vec<String>,
) -> Result<Program, IrError> {
    if statements.len() > MAX_STATEMENT_COUNT {
        return Err(IrError(format!(
            "a program has at most {MAX_STATEMENT_COUNT} statements, got {}",
            statements.len()
        )));
    }
    if !(Var::MIN_STATE_COUNT..=MAX_STATE_COUNT).contains(&state_count)
        || !(state_count + 1..=state_count + 2).contains(&results.len())
    {
        return Err(IrError(format!(
            "a program has 2 to {MAX_STATE_COUNT} states and one or two more results, got {state_count} \
             states and {} results",
            results.len()
        )));
    }
    let program = Program {
        statements,
        results,
        state_count,
        names: Arc::new(names),
        comments: Arc::default(),
    };
    validate_names(&program.names, program.parameter_count())?;
    for (index, statement) in program.statements.iter().enumerate() {
        validate_statement(statement)
            .map_err(|IrError(cause)| IrError(format!("statement {index}: {cause}")))?;
    }
    match check_types(&program) {
        Ok(_) => Ok(program),
        Err(LocatedTypeError { location, error }) => {
            let cause = error.format_message(&program);
            Err(IrError(match location {
                Location::Statement(index) => format!("statement {index}: {cause}"),
                Location::Result(index) => format!("result {index}: {cause}"),
            }))
        }
    }
}

fn validate_names(names: &[String], parameter_count: usize) -> Result<(), IrError> {
    if names.len() < parameter_count || names[..parameter_count].contains(&String::new()) {
        return Err(IrError(format!(
            "each of the {parameter_count} parameters must have a name"
        )));
    }
    Var::from_index(names.len() - 1)?;
    let mut seen_names = HashSet::new();
    for name in names.iter().filter(|name| !name.is_empty()) {
        let is_identifier = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name
                .chars()
                .all(|next| next.is_alphanumeric() || next == '_');
        if !is_identifier {
            return Err(IrError(format!("the name {name:?} is not an identifier")));
        }
        if !seen_names.insert(name) {
            return Err(IrError(format!("two variables have the name `{name}`")));
        }
    }
    Ok(())
}

fn validate_statement(statement: &Statement) -> Result<(), IrError> {
    Var::from_index(statement.target.index())?;
    for arg in statement.expr.args() {
        if let Arg::Number(value) = arg
            && !value.is_finite()
        {
            return Err(IrError(format!("a number must be finite, got {value}")));
        }
    }
    if let Expr::Call(func, args) = statement.expr
        && args[func.arity()..].iter().any(|&arg| arg != Arg::UNUSED)
    {
        return Err(IrError(format!(
            "the unused arguments of `{}` must be 0",
            func.name
        )));
    }
    Ok(())
}
