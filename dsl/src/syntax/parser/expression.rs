//! Parses expressions, with Python's operator precedence.

use super::cursor::{Identifier, ParseResult, TokenCursor};
use super::program_builder::{ProgramBuilder, SpannedArg};
use crate::ir::{Arg, Func};
use crate::suggestion::format_suggestion;
use crate::syntax::error::{Span, SyntaxError};
use crate::syntax::lexer::Token;

const MAX_NESTING_DEPTH: usize = 100;

/// Parses one expression, appends its calls to `builder`, and returns its value.
pub(super) fn parse_expression(
    cursor: &mut TokenCursor,
    builder: &mut ProgramBuilder,
) -> ParseResult<SpannedArg> {
    ExpressionParser {
        cursor,
        builder,
        nesting_depth: 0,
    }
    .parse_sum()
}

struct ExpressionParser<'a, 'source> {
    cursor: &'a mut TokenCursor<'source>,
    builder: &'a mut ProgramBuilder,
    nesting_depth: usize,
}

impl ExpressionParser<'_, '_> {
    fn parse_sum(&mut self) -> ParseResult<SpannedArg> {
        self.parse_left_associative(&["+", "-"], Self::parse_product)
    }

    fn parse_product(&mut self) -> ParseResult<SpannedArg> {
        self.parse_left_associative(&["*", "/", "@"], Self::parse_unary)
    }

    fn parse_left_associative(
        &mut self,
        operators: &[&'static str],
        parse_operand: fn(&mut Self) -> ParseResult<SpannedArg>,
    ) -> ParseResult<SpannedArg> {
        let mut left = parse_operand(self)?;
        while let Some(operator) = operators
            .iter()
            .find(|operator| self.cursor.consume_symbol(operator))
        {
            let func = Func::from_name(operator).expect("every operator is a function");
            let start = left.span.clone();
            let right = parse_operand(self)?;
            left = self.push_call(func, &[left, right], &start)?;
        }
        Ok(left)
    }

    /// Parses a power with any number of leading signs. All recursion passes through here.
    fn parse_unary(&mut self) -> ParseResult<SpannedArg> {
        self.nesting_depth += 1;
        if self.nesting_depth > MAX_NESTING_DEPTH {
            return Err(self.cursor.report_error(
                format!("the expression is nested more than {MAX_NESTING_DEPTH} levels deep"),
                "assign a subexpression to a variable",
            ));
        }
        let start = self.cursor.next_span();
        let value = if self.cursor.consume_symbol("-") {
            let operand = self.parse_unary()?;
            match operand.arg {
                Arg::Number(value) => SpannedArg {
                    arg: Arg::Number(-value),
                    span: self.cursor.span_from(&start),
                },
                Arg::Var(_) => self.push_call(Func::NEGATIVE, &[operand], &start)?,
            }
        } else if self.cursor.consume_symbol("+") {
            self.parse_unary()?
        } else {
            self.parse_power()?
        };
        self.nesting_depth -= 1;
        Ok(value)
    }

    fn parse_power(&mut self) -> ParseResult<SpannedArg> {
        let start = self.cursor.next_span();
        let base = self.parse_transposes()?;
        if !self.cursor.consume_symbol("**") {
            return Ok(base);
        }
        let exponent = self.parse_unary()?;
        self.push_call(Func::POWER, &[base, exponent], &start)
    }

    /// Parses an atom with any number of `.T`.
    fn parse_transposes(&mut self) -> ParseResult<SpannedArg> {
        let start = self.cursor.next_span();
        let mut value = self.parse_atom()?;
        while self.cursor.consume_symbol(".") {
            if !self.cursor.consume_token(Token::Name("T")) {
                let help =
                    "write a transpose as `x.T`, and call functions by name, as in `sqrt(x)`";
                return Err(self.cursor.report_unexpected("`T`", help));
            }
            value = self.push_call(Func::TRANSPOSE, &[value], &start)?;
        }
        Ok(value)
    }

    fn parse_atom(&mut self) -> ParseResult<SpannedArg> {
        let start = self.cursor.next_span();
        if let Token::Number(value) = self.cursor.peek() {
            self.cursor.advance();
            return Ok(SpannedArg {
                arg: Arg::Number(value),
                span: start,
            });
        }
        if self.cursor.consume_symbol("(") {
            let arg = self.parse_sum()?.arg;
            self.cursor
                .expect_symbol(")", "an operator may be missing before this")?;
            return Ok(SpannedArg {
                arg,
                span: self.cursor.span_from(&start),
            });
        }
        let Some(identifier) = self.cursor.consume_identifier() else {
            return Err(self
                .cursor
                .report_unexpected("a value", "write a number, a variable or a call here"));
        };
        match self.cursor.peek() {
            Token::Symbol("(") => self.parse_call(identifier),
            Token::Symbol(".") if self.is_module_name(&identifier) => Err(SyntaxError::new(
                start,
                format!("`{}.` is not part of the language", identifier.name),
                "call functions by their plain names, as in `sqrt(x)`",
            )),
            _ => self.builder.resolve_variable(&identifier),
        }
    }

    /// Whether `identifier`, which a `.` follows, stands for something like `np` or `torch`.
    fn is_module_name(&self, identifier: &Identifier) -> bool {
        self.builder
            .program
            .find_variable(identifier.name)
            .is_none()
            && self.cursor.remaining_tokens().nth(1) != Some(Token::Name("T"))
    }

    /// Parses the argument list that follows the function name `identifier`.
    fn parse_call(&mut self, identifier: Identifier) -> ParseResult<SpannedArg> {
        let Identifier { name, span: start } = identifier;
        let Some(func) = Func::from_name(name) else {
            let help = format_suggestion(
                translate_foreign_name(name),
                Func::all_names(),
                "`optforge list` shows all functions",
            );
            return Err(SyntaxError::new(
                start,
                format!("there is no function `{name}`"),
                help,
            ));
        };
        let help = format!(
            "write `{}`, with positional arguments",
            func.format_signature()
        );
        self.cursor.expect_symbol("(", &help)?;
        let mut operands = Vec::new();
        while !self.cursor.consume_symbol(")") {
            if self.cursor.remaining_tokens().nth(1) == Some(Token::Symbol("=")) {
                return Err(self
                    .cursor
                    .report_error("keyword arguments are not supported", help));
            }
            operands.push(self.parse_sum()?);
            if self.cursor.peek() != Token::Symbol(")") {
                self.cursor.expect_symbol(",", &help)?;
            }
        }
        let arity = func.arity();
        if operands.len() != arity {
            let plural_suffix = if arity == 1 { "" } else { "s" };
            let message = format!(
                "`{name}` takes {arity} argument{plural_suffix}, got {}",
                operands.len()
            );
            return Err(SyntaxError::new(
                self.cursor.span_from(&start),
                message,
                help,
            ));
        }
        self.push_call(func, &operands, &start)
    }

    /// Appends a call that extends from `start` to the last consumed token.
    fn push_call(
        &mut self,
        func: Func,
        operands: &[SpannedArg],
        start: &Span,
    ) -> ParseResult<SpannedArg> {
        self.builder
            .push_call(func, operands, self.cursor.span_from(start))
    }
}

/// Maps the names that other libraries use for a function to this language's name.
fn translate_foreign_name(name: &str) -> &str {
    match name {
        "lerp" => "interpolate",
        "pow" => "power",
        "ln" => "log",
        "neg" => "negative",
        "asin" => "arcsin",
        "acos" => "arccos",
        "atan" => "arctan",
        "mm" => "matmul",
        "eye" | "identity" => "left_identity",
        "qr" | "eigh" => "refine_basis",
        "inv" | "inverse" => "matrix_power",
        _ => name,
    }
}
