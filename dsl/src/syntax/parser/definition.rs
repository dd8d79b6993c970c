//! Parses the function definition: its signature, its assignments and its `return`.

use super::comments::{SourceLayout, SourceLine};
use super::cursor::{ParseResult, TokenCursor};
use super::expression::parse_expression;
use super::program_builder::ProgramBuilder;
use crate::analysis::Liveness;
use crate::ir::{Arg, Expr, Func, MAX_STATE_COUNT, Program, Var};
use crate::syntax::error::{Span, SyntaxError};
use crate::syntax::lexer::{Token, tokenize};
use std::sync::Arc;

const MAX_SOURCE_BYTES: usize = 1 << 20;
const SIGNATURE_HELP: &str = "a program starts with `def train(w, g, v1, v2, lr):`";
const MAX_PARAMETER_COUNT: usize = Var::FIXED_PARAMETER_COUNT + MAX_STATE_COUNT;

/// Parses and type-checks `source`.
pub fn parse(source: &str) -> Result<Program, SyntaxError> {
    Ok(parse_definition(source)?.program)
}

/// Returns the location of the statement `statement_index` of the program that `source` defines.
pub fn locate_statement(source: &str, statement_index: usize) -> Option<Span> {
    let builder = parse_definition(source).ok()?;
    (statement_index < builder.program.statements.len())
        .then(|| builder.get_statement_span(statement_index))
}

/// Checks that each `# frozen` in `source` marks something that a rewrite can keep.
pub fn check_frozen_lines(source: &str) -> Result<(), SyntaxError> {
    let ProgramBuilder {
        program,
        frozen_marks,
        ..
    } = parse_definition(source)?;
    let liveness = Liveness::new(&program);
    for mark in frozen_marks {
        let mut indices = Vec::from_iter(mark.statement_indices);
        indices.retain(|&index| !matches!(program.statements[index].expr, Expr::Copy(Arg::Var(_))));
        let (message, help) = if indices.is_empty() {
            (
                "this `# frozen` ends no line with a function or a number",
                "move it to the end of such a line",
            )
        } else if indices.iter().any(|&index| !liveness.statements[index]) {
            (
                "this frozen line is dead: its value never reaches the update",
                "use its value, or remove the `# frozen`",
            )
        } else {
            continue;
        };
        return Err(SyntaxError::new(mark.span, message, help));
    }
    Ok(())
}

fn parse_definition(source: &str) -> ParseResult<ProgramBuilder> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(SyntaxError::new(
            0..0,
            "the source exceeds 1 MB, too long for a program",
            "check that it is the right file",
        ));
    }
    let (tokens, comment_spans) = tokenize(source)?;
    let strings = tokens
        .iter()
        .filter(|spanned| spanned.token == Token::String);
    let string_spans = Vec::from_iter(strings.map(|spanned| spanned.span.clone()));
    let cursor = &mut TokenCursor::new(tokens);
    cursor.skip_blank_lines();
    let start = cursor.next_span();
    let mut parameter_names = parse_signature(cursor)?;
    let signature = cursor.span_from(&start);
    let state_count = parameter_names.len() - Var::FIXED_PARAMETER_COUNT;
    // An omitted state has no name until the end, so that the body can use `v1` and `v2` freely.
    let omitted_states = (state_count..Var::MIN_STATE_COUNT).map(Var::from_state_index);
    let schedule_name = parameter_names.pop().expect("the signature has `lr`");
    parameter_names.extend(omitted_states.clone().map(|_| String::new()));
    parameter_names.insert(Var::LR.index(), schedule_name);
    let mut builder = ProgramBuilder::new(parameter_names);
    let lines = parse_body(cursor, &mut builder, state_count)?;
    for state in omitted_states {
        builder
            .program
            .rename_variable(state, &state.format_default_name());
    }
    builder.check_types()?;
    let layout = SourceLayout {
        source,
        signature,
        lines,
    };
    let (comments, marks) = layout.assign_comments(&comment_spans, &string_spans);
    for index in marks.iter().flat_map(|mark| mark.statement_indices.clone()) {
        builder.program.statements[index].is_frozen = true;
    }
    builder.program.comments = Arc::new(comments);
    builder.frozen_marks = marks;
    Ok(builder)
}

/// Parses `def name(parameters):`, and returns the names of the parameters.
fn parse_signature(cursor: &mut TokenCursor) -> ParseResult<Vec<String>> {
    if !cursor.consume_token(Token::Name("def")) {
        return Err(cursor.report_unexpected("`def`", SIGNATURE_HELP));
    }
    cursor.expect_identifier(SIGNATURE_HELP)?;
    let start = cursor.next_span();
    cursor.expect_symbol("(", SIGNATURE_HELP)?;
    let mut names: Vec<String> = Vec::new();
    while !cursor.consume_symbol(")") {
        let parameter = cursor.expect_identifier(SIGNATURE_HELP)?;
        let name = parameter.name;
        // A longer list is rejected below, and searching it would take quadratic time.
        if names.len() <= MAX_PARAMETER_COUNT && names.iter().any(|earlier| earlier == name) {
            let message = format!("two parameters are called `{name}`");
            return Err(SyntaxError::new(
                parameter.span,
                message,
                "rename one of them",
            ));
        }
        names.push(name.into());
        if cursor.consume_symbol(":") {
            cursor.skip_annotation(&[",", ")", "="]);
        }
        if cursor.peek() != Token::Symbol(")") {
            let help = format!("{SIGNATURE_HELP}; constants such as `{name} = 0.9` go in the body");
            cursor.expect_symbol(",", &help)?;
        }
    }
    let span = cursor.span_from(&start);
    if names.len() < Var::FIXED_PARAMETER_COUNT {
        let message = format!(
            "a program takes the weights, the gradients, any states and the schedule, got {} parameters",
            names.len()
        );
        return Err(SyntaxError::new(span, message, SIGNATURE_HELP));
    }
    if names.len() > MAX_PARAMETER_COUNT {
        let state_count = names.len() - Var::FIXED_PARAMETER_COUNT;
        return Err(SyntaxError::new(
            span,
            format!("a program has at most {MAX_STATE_COUNT} states, got {state_count}"),
            "move constants to the body, or keep the values of two roles in one state with `if_matrix`",
        ));
    }
    if cursor.consume_symbol("->") {
        cursor.skip_annotation(&[":"]);
    }
    cursor.expect_symbol(":", SIGNATURE_HELP)?;
    Ok(names)
}

/// Parses everything after the signature.
fn parse_body<'a>(
    cursor: &mut TokenCursor<'a>,
    builder: &mut ProgramBuilder,
    state_count: usize,
) -> ParseResult<Vec<SourceLine<'a>>> {
    let mut lines = Vec::new();
    loop {
        cursor.skip_blank_lines();
        if cursor.peek() == Token::EndOfFile {
            let help = "end it with a line like `return update, v1, v2`";
            return Err(cursor.report_error("the program has no `return`", help));
        }
        let start = cursor.next_span();
        let first_index = builder.program.statements.len();
        let name = if cursor.consume_token(Token::Name("return")) {
            parse_results(cursor, builder, state_count)?;
            ""
        } else {
            parse_assignment(cursor, builder)?
        };
        cursor.expect_end_of_line()?;
        lines.push(SourceLine {
            name,
            span: cursor.span_from(&start),
            statement_indices: first_index..builder.program.statements.len(),
        });
        if name.is_empty() {
            break;
        }
    }
    cursor.skip_blank_lines();
    if cursor.peek() != Token::EndOfFile {
        let help = "move this above it, or remove it";
        return Err(cursor.report_error("nothing may follow the `return`", help));
    }
    Ok(lines)
}

/// Parses `name = expression` or an augmented assignment such as `name += expression`, and returns
/// the name.
fn parse_assignment<'a>(
    cursor: &mut TokenCursor<'a>,
    builder: &mut ProgramBuilder,
) -> ParseResult<&'a str> {
    let help = "each line assigns one variable, as in `v1 = interpolate(v1, g, 0.1)`";
    let target = cursor.expect_identifier(help)?;
    if cursor.consume_symbol(":") {
        cursor.skip_annotation(&["="]);
    }
    let value = if let Token::Symbol(symbol) = cursor.peek()
        && let Some(func) = symbol.strip_suffix('=').and_then(Func::from_name)
    {
        cursor.advance();
        let left = builder.resolve_variable(&target)?;
        let right = parse_expression(cursor, builder)?;
        builder.push_call(func, &[left, right], cursor.span_from(&target.span))?
    } else {
        cursor.expect_symbol("=", help)?;
        parse_expression(cursor, builder)?
    };
    builder.push_assignment(target.name, value)?;
    Ok(target.name)
}

/// Parses the expressions after `return`.
fn parse_results(
    cursor: &mut TokenCursor,
    builder: &mut ProgramBuilder,
    state_count: usize,
) -> ParseResult<()> {
    let start = cursor.next_span();
    let is_parenthesized = is_rest_of_line_parenthesized(cursor) && cursor.consume_symbol("(");
    let mut results = vec![parse_expression(cursor, builder)?];
    while cursor.consume_symbol(",")
        && !matches!(cursor.peek(), Token::Newline | Token::Symbol(")"))
    {
        results.push(parse_expression(cursor, builder)?);
    }
    if is_parenthesized {
        cursor.expect_symbol(")", "separate the results with commas")?;
    }
    let expected_count = 1 + state_count;
    if !(expected_count..=expected_count + 1).contains(&results.len()) {
        let program = &builder.program;
        let states = program.states().take(state_count);
        let state_names: String = states
            .map(|state| format!(", {}", program.names[state.index()]))
            .collect();
        return Err(SyntaxError::new(
            cursor.span_from(&start),
            format!(
                "the program must return {expected_count} values, or one more as evaluation weights, got {}",
                results.len()
            ),
            format!("write `return update{state_names}`"),
        ));
    }
    builder.result_spans = vec![start; builder.program.results.len()];
    for (result_index, result) in results.into_iter().enumerate() {
        let span = result.span.clone();
        let var = match result.arg {
            Arg::Var(var) => var,
            Arg::Number(_) => builder.push_assignment("", result)?,
        };
        if result_index < expected_count {
            builder.program.results[result_index] = var;
            builder.result_spans[result_index] = span;
        } else {
            builder.program.results.push(var);
            builder.result_spans.push(span);
        }
    }
    Ok(())
}

/// Whether the next token is a `(` whose matching `)` ends the line.
fn is_rest_of_line_parenthesized(cursor: &TokenCursor) -> bool {
    let mut depth = 0;
    let mut tokens = cursor.remaining_tokens();
    let closing_index = tokens.position(|token| {
        match token {
            Token::Symbol("(") => depth += 1,
            Token::Symbol(")") => depth -= 1,
            _ => {}
        }
        depth <= 0
    });
    closing_index.is_some_and(|index| index > 0) && tokens.next() == Some(Token::Newline)
}
