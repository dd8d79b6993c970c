//! Builds the replacement of one statement.

use crate::analysis::dataflow::{ResolvedCall, infer_variable_types, resolve_call};
use crate::analysis::ranges::infer_ranges;
use crate::ir::{Arg, Expr, Func, Interval, Program, Statement, Type, Var};
use crate::syntax::format_snippet;
use std::ops::Range;

/// A program in SSA form, and the calls that will be inserted before one of its statements.
#[derive(Clone)]
pub(super) struct Emitter<'a> {
    pub program: &'a Program,
    statement_index: usize,
    /// By variable of `program`.
    types: Vec<Type>,
    ranges: Vec<Interval>,
    calls: Vec<Statement>,
}

impl<'a> Emitter<'a> {
    pub fn new(program: &'a Program, statement_index: usize) -> Self {
        Emitter {
            program,
            statement_index,
            types: infer_variable_types(program),
            ranges: infer_ranges(program),
            calls: Vec::new(),
        }
    }

    /// Returns the statement that is replaced.
    pub fn get_statement(&self) -> Statement {
        self.program.statements[self.statement_index]
    }

    pub fn is_matrix(&self, var: Var) -> bool {
        self.types[var.index()].is_matrix()
    }

    pub fn get_type(&self, arg: Arg) -> Type {
        arg.as_var()
            .map_or(Type::Scalar, |var| self.types[var.index()])
    }

    pub fn get_range(&self, arg: Arg) -> Interval {
        match arg {
            Arg::Var(var) => self.ranges[var.index()],
            Arg::Number(value) => Interval::from_point(value),
        }
    }

    /// Returns the call that computes `arg`, with its named constants as numbers.
    pub fn resolve_call(&self, arg: Arg) -> Option<ResolvedCall> {
        resolve_call(self.program, arg)
    }

    /// Returns the value of `func(args)`: a number, an earlier statement, or a new one.
    pub fn emit_call(&mut self, func: Func, args: &[Arg]) -> Arg {
        let expr = Expr::call(func, args);
        if let Expr::Call(_, [Arg::Number(x), Arg::Number(y), Arg::Number(a)]) = expr
            && let Some(value) = func
                .fold_constants([x, y, a])
                .filter(|value| value.is_finite())
        {
            return Arg::Number(value);
        }
        match (func, args) {
            (Func::MULTIPLY, &[value, Arg::Number(1.0)] | &[Arg::Number(1.0), value]) => {
                return value;
            }
            (Func::MULTIPLY, &[value, Arg::Number(-1.0)]) => {
                return self.emit_call(Func::NEGATIVE, &[value]);
            }
            _ => {}
        }
        let mut earlier = self.program.statements[..self.statement_index]
            .iter()
            .chain(&self.calls);
        if let Some(statement) = earlier.find(|statement| statement.expr == expr) {
            return Arg::Var(statement.target);
        }
        let target = Var((self.program.variable_count() + self.calls.len()) as u16);
        self.calls.push(Statement::new(target, expr));
        Arg::Var(target)
    }

    /// Returns the program in which the statement is a copy of `value`, the indices of the new
    /// calls, and the text of `value`.
    pub fn finish(self, value: Arg) -> (Program, Range<usize>, String) {
        let index = self.statement_index;
        let inserted_indices = index..index + self.calls.len();
        let mut program = self.program.with_expr(index, Expr::Copy(value));
        program.statements.splice(index..index, self.calls);
        let text = format_snippet(&program, &Expr::Copy(value));
        (program, inserted_indices, text)
    }
}
