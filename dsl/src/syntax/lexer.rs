//! Splits source text into tokens. Indentation is ignored because a program has no nested blocks.

use super::error::{Span, SyntaxError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Number(f32),
    Symbol(&'static str),
    /// A string literal, which is valid only as a docstring or in a type annotation.
    String,
    Newline,
    EndOfFile,
}

pub(super) struct SpannedToken<'a> {
    pub token: Token<'a>,
    pub span: Span,
}

/// A symbol precedes its prefixes, so that the first match is the longest.
const SYMBOLS: &[&str] = &[
    "**=", "**", "+=", "-=", "*=", "/=", "@=", "->", "==", "<=", ">=", "!=", "//", "+", "-", "*",
    "/", "=", "(", ")", "[", "]", ",", ":", ".", "|", "<", ">", "^", "%", "@",
];

/// Returns the tokens of `source`, which always end in `Newline` and `EndOfFile`. Line breaks
/// inside brackets are skipped. Also returns the location of each comment.
pub(super) fn tokenize(source: &str) -> Result<(Vec<SpannedToken<'_>>, Vec<Span>), SyntaxError> {
    let mut tokens = Vec::new();
    let mut comment_spans = Vec::new();
    let mut open_bracket_offsets = Vec::new();
    let mut offset = 0;
    while offset < source.len() {
        let (token, length) = scan_token(&source[offset..], offset)?;
        let span = offset..offset + length;
        match token {
            Some(Token::Symbol("(" | "[")) => open_bracket_offsets.push(offset),
            Some(Token::Symbol(")" | "]")) => _ = open_bracket_offsets.pop(),
            None if source[offset..].starts_with('#') => comment_spans.push(span.clone()),
            _ => {}
        }
        if let Some(token) = token
            && (token != Token::Newline || open_bracket_offsets.is_empty())
        {
            tokens.push(SpannedToken { token, span });
        }
        offset += length;
    }
    if let Some(&offset) = open_bracket_offsets.first() {
        return Err(SyntaxError::new(
            offset..offset + 1,
            "this bracket is never closed",
            "add the missing `)`",
        ));
    }
    let end = source.trim_end().len();
    tokens.extend(
        [Token::Newline, Token::EndOfFile].map(|token| SpannedToken {
            token,
            span: end..end,
        }),
    );
    Ok((tokens, comment_spans))
}

/// Scans the start of the nonempty `text`, which is at `offset` in the source. Returns the token,
/// or `None` for whitespace or a comment, and its length in bytes.
fn scan_token(text: &str, offset: usize) -> Result<(Option<Token<'_>>, usize), SyntaxError> {
    let first = text.chars().next().expect("`text` is not empty");
    let is_number = text
        .strip_prefix('.')
        .unwrap_or(text)
        .starts_with(|next: char| next.is_ascii_digit());
    Ok(match first {
        '\n' | '\r' | ';' => (Some(Token::Newline), 1),
        '#' => (None, text.find(['\n', '\r']).unwrap_or(text.len())),
        '\\' if text[1..].starts_with("\r\n") => (None, 3),
        '\\' if text[1..].starts_with(['\n', '\r']) => (None, 2),
        '"' | '\'' => (Some(Token::String), measure_string_literal(text, offset)?),
        // Typographic characters that occur in text copied from a paper.
        '−' | '–' => (Some(Token::Symbol("-")), first.len_utf8()),
        '∗' | '×' | '·' => (Some(Token::Symbol("*")), first.len_utf8()),
        '\u{feff}' | '\u{200b}' => (None, first.len_utf8()),
        _ if first.is_whitespace() => (None, first.len_utf8()),
        _ if is_number => {
            let literal = &text[..measure_number_literal(text)];
            (
                Some(Token::Number(parse_number(literal, offset)?)),
                literal.len(),
            )
        }
        _ if first.is_alphabetic() || first == '_' => {
            let length = text
                .find(|next: char| !next.is_alphanumeric() && next != '_')
                .unwrap_or(text.len());
            (Some(Token::Name(&text[..length])), length)
        }
        _ if let Some(symbol) = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) => {
            (Some(Token::Symbol(symbol)), symbol.len())
        }
        _ => {
            return Err(SyntaxError::new(
                offset..offset + first.len_utf8(),
                format!("unexpected character {first:?}"),
                "remove it, or start a comment with `#`",
            ));
        }
    })
}

/// Returns the length in bytes of the string literal at the start of `text`, including its quotes.
fn measure_string_literal(text: &str, offset: usize) -> Result<usize, SyntaxError> {
    let quote = ["\"\"\"", "'''"]
        .into_iter()
        .find(|quote| text.starts_with(quote))
        .unwrap_or(&text[..1]);
    match text[quote.len()..].find(quote) {
        Some(content_length) => Ok(content_length + 2 * quote.len()),
        None => Err(SyntaxError::new(
            offset..offset + 1,
            "unterminated string literal",
            format!("close it with {quote}"),
        )),
    }
}

/// Returns the length in bytes of the number at the start of `text`. Trailing letters are included,
/// so that `2x` is reported as one invalid number.
fn measure_number_literal(text: &str) -> usize {
    let mut previous = ' ';
    let is_end = |next: char| {
        let is_exponent_sign = matches!((previous, next), ('e' | 'E', '+' | '-' | '−'));
        previous = next;
        !(is_exponent_sign || next.is_ascii_alphanumeric() || next == '.' || next == '_')
    };
    text.find(is_end).unwrap_or(text.len())
}

fn parse_number(literal: &str, offset: usize) -> Result<f32, SyntaxError> {
    let span = offset..offset + literal.len();
    match literal.replace('_', "").replace('−', "-").parse::<f32>() {
        Ok(value) if value.is_finite() => Ok(value),
        Ok(_) => Err(SyntaxError::new(
            span,
            format!("`{literal}` is too large for float32"),
            "use a number below 3.4e38",
        )),
        Err(_) => Err(SyntaxError::new(
            span,
            format!("`{literal}` is not a number"),
            "write numbers like `0.9` or `1e-3`, and products with `*`",
        )),
    }
}
