//! Appends parsed statements to a program, resolving names and recording locations.

use super::comments::FrozenMark;
use super::cursor::{Identifier, ParseResult};
use crate::analysis::type_error::{LocatedTypeError, Location, TypeError};
use crate::analysis::type_inference::check_types;
use crate::ir::{Arg, Expr, Func, Program, Statement, Var};
use crate::suggestion::find_closest_name;
use crate::syntax::error::{Span, SyntaxError};
use std::sync::Arc;

/// The limit on statements and constants, and separately on transposes.
pub(crate) const MAX_STATEMENT_COUNT: usize = 1000;

/// The value of a parsed expression, and the expression's location.
pub(super) struct SpannedArg {
    pub arg: Arg,
    pub span: Span,
}

/// The location of a statement's expression, and of each of its arguments.
struct StatementSpans {
    expression: Span,
    args: Vec<Span>,
}

pub(super) struct ProgramBuilder {
    pub program: Program,
    /// For each statement of `program`.
    statement_spans: Vec<StatementSpans>,
    /// For each result that the source has, by its index in `program`.
    pub result_spans: Vec<Span>,
    pub frozen_marks: Vec<FrozenMark>,
    transpose_count: usize,
}

impl ProgramBuilder {
    pub fn new(parameter_names: Vec<String>) -> ProgramBuilder {
        ProgramBuilder {
            program: Program::from_parameter_names(parameter_names),
            statement_spans: Vec::new(),
            result_spans: Vec::new(),
            frozen_marks: Vec::new(),
            transpose_count: 0,
        }
    }

    pub fn get_statement_span(&self, statement_index: usize) -> Span {
        self.statement_spans[statement_index].expression.clone()
    }

    /// Checks the types of the finished program.
    pub fn check_types(&self) -> ParseResult<()> {
        let Err(LocatedTypeError { location, error }) = check_types(&self.program) else {
            return Ok(());
        };
        let span = match (location, &error) {
            (Location::Statement(index), TypeError::ArgumentMismatch { arg_index, .. }) => {
                self.statement_spans[index].args[*arg_index].clone()
            }
            (Location::Statement(index), _) => self.get_statement_span(index),
            (Location::Result(index), _) => self.result_spans[index].clone(),
        };
        Err(SyntaxError::new(
            span,
            error.format_message(&self.program),
            error.format_help(&self.program),
        ))
    }

    /// Returns the variable that `identifier` reads.
    pub fn resolve_variable(&self, identifier: &Identifier) -> ParseResult<SpannedArg> {
        let name = identifier.name;
        let span = identifier.span.clone();
        if let Some(var) = self.program.find_variable(name) {
            return Ok(SpannedArg {
                arg: Arg::Var(var),
                span,
            });
        }
        let define_help = format!("add a line such as `{name} = 0.9` above this one");
        let defined_names = self
            .program
            .names
            .iter()
            .map(String::as_str)
            .filter(|name| !name.is_empty());
        let help = if let Some(func) = Func::from_name(name) {
            format!("to call the function, write `{}`", func.format_signature())
        } else if let Some(closest_name) = find_closest_name(name, defined_names) {
            format!("did you mean `{closest_name}`? If not, {define_help}")
        } else {
            define_help
        };
        Err(SyntaxError::new(
            span,
            format!("`{name}` is used before it is assigned"),
            help,
        ))
    }

    /// Assigns `func(operands)`, which is written at `span`, to a new temporary.
    pub fn push_call(
        &mut self,
        func: Func,
        operands: &[SpannedArg],
        span: Span,
    ) -> ParseResult<SpannedArg> {
        let args: Vec<Arg> = operands.iter().map(|operand| operand.arg).collect();
        let target = self.program.declare_variable("");
        let spans = StatementSpans {
            expression: span.clone(),
            args: operands
                .iter()
                .map(|operand| operand.span.clone())
                .collect(),
        };
        self.push_statement(Statement::new(target, Expr::call(func, &args)), spans)?;
        Ok(SpannedArg {
            arg: Arg::Var(target),
            span,
        })
    }

    /// Assigns `value`, the last parsed expression, to the variable `name`, and returns it. An empty
    /// `name` adds a temporary.
    pub fn push_assignment(&mut self, name: &str, value: SpannedArg) -> ParseResult<Var> {
        let is_temporary = matches!(value.arg, Arg::Var(var) if self.program.name(var).is_none());
        // The outermost call assigns the variable directly instead of through its temporary.
        let outermost_call = self.program.statements.pop_if(|_| is_temporary);
        if is_temporary {
            Arc::make_mut(&mut self.program.names).pop();
        }
        let existing = match name {
            "" => None,
            _ => self.program.find_variable(name),
        };
        let target = existing.unwrap_or_else(|| self.program.declare_variable(name));
        match outermost_call {
            Some(Statement { expr, .. }) => {
                self.program.statements.push(Statement::new(target, expr))
            }
            None => {
                let spans = StatementSpans {
                    expression: value.span,
                    args: Vec::new(),
                };
                self.push_statement(Statement::new(target, Expr::Copy(value.arg)), spans)?;
            }
        }
        Ok(target)
    }

    fn push_statement(&mut self, statement: Statement, spans: StatementSpans) -> ParseResult<()> {
        self.transpose_count += usize::from(statement.expr.func() == Some(Func::TRANSPOSE));
        self.program.statements.push(statement);
        let counted_statement_count = self.program.statements.len() - self.transpose_count;
        for (count, noun) in [
            (counted_statement_count, "statements"),
            (self.transpose_count, "transposes"),
        ] {
            if count > MAX_STATEMENT_COUNT {
                let message = format!("the program has more than {MAX_STATEMENT_COUNT} {noun}");
                return Err(SyntaxError::new(spans.expression, message, "shorten it"));
            }
        }
        self.statement_spans.push(spans);
        Ok(())
    }
}
