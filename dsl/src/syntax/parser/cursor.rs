//! The parser's position in the token stream.

use crate::syntax::error::{Span, SyntaxError};
use crate::syntax::lexer::{SpannedToken, Token};

/// Python's keywords that cannot name a variable.
const KEYWORDS: &[&str] = &[
    "and", "as", "assert", "break", "class", "continue", "def", "del", "elif", "else", "except",
    "finally", "for", "from", "global", "if", "import", "in", "is", "nonlocal", "not", "or",
    "pass", "raise", "return", "try", "while", "with", "yield",
];

pub(super) type ParseResult<T> = Result<T, SyntaxError>;

/// A name that is not a keyword, and its location.
pub(super) struct Identifier<'a> {
    pub name: &'a str,
    pub span: Span,
}

pub(super) struct TokenCursor<'a> {
    tokens: Vec<SpannedToken<'a>>,
    /// The index of the next token.
    index: usize,
}

impl<'a> TokenCursor<'a> {
    pub fn new(tokens: Vec<SpannedToken<'a>>) -> Self {
        TokenCursor { tokens, index: 0 }
    }

    /// Returns the next token without consuming it.
    pub fn peek(&self) -> Token<'a> {
        self.tokens[self.index].token
    }

    /// Iterates over the unconsumed tokens.
    pub fn remaining_tokens(&self) -> impl Iterator<Item = Token<'a>> {
        self.tokens[self.index..]
            .iter()
            .map(|spanned| spanned.token)
    }

    /// Returns the span of the next token.
    pub fn next_span(&self) -> Span {
        self.tokens[self.index].span.clone()
    }

    /// Returns the span from the start of `start` to the end of the last consumed token.
    pub fn span_from(&self, start: &Span) -> Span {
        start.start..self.tokens[self.index - 1].span.end
    }

    pub fn advance(&mut self) {
        self.index += 1;
    }

    /// Consumes the next token if it is `token`, and returns whether it was.
    pub fn consume_token(&mut self, token: Token) -> bool {
        let is_match = self.peek() == token;
        self.index += usize::from(is_match);
        is_match
    }

    pub fn consume_symbol(&mut self, symbol: &'static str) -> bool {
        self.consume_token(Token::Symbol(symbol))
    }

    pub fn consume_identifier(&mut self) -> Option<Identifier<'a>> {
        match self.peek() {
            Token::Name(name) if !KEYWORDS.contains(&name) => {
                let span = self.next_span();
                self.advance();
                Some(Identifier { name, span })
            }
            _ => None,
        }
    }

    pub fn expect_symbol(&mut self, symbol: &'static str, help: &str) -> ParseResult<()> {
        if self.consume_symbol(symbol) {
            Ok(())
        } else {
            Err(self.report_unexpected(&format!("`{symbol}`"), help))
        }
    }

    pub fn expect_identifier(&mut self, help: &str) -> ParseResult<Identifier<'a>> {
        self.consume_identifier()
            .ok_or_else(|| self.report_unexpected("a name", help))
    }

    /// Checks that the next token is a line break, without consuming it.
    pub fn expect_end_of_line(&self) -> ParseResult<()> {
        let help = match self.peek() {
            Token::Newline => return Ok(()),
            Token::Symbol(",") => "write decimals with a point, as in `0.9`",
            _ => "an operator such as `*` may be missing before this",
        };
        Err(self.report_unexpected("the end of the line", help))
    }

    /// Skips blank lines and docstrings.
    pub fn skip_blank_lines(&mut self) {
        while self.consume_token(Token::Newline) || self.consume_token(Token::String) {}
    }

    /// Skips a type annotation, up to the first of `terminators` that is outside all brackets.
    pub fn skip_annotation(&mut self, terminators: &[&str]) {
        let mut bracket_depth = 0usize;
        loop {
            match self.peek() {
                Token::Newline | Token::EndOfFile => return,
                Token::Symbol(symbol) if bracket_depth == 0 && terminators.contains(&symbol) => {
                    return;
                }
                Token::Symbol("(" | "[") => bracket_depth += 1,
                Token::Symbol(")" | "]") => bracket_depth = bracket_depth.saturating_sub(1),
                _ => {}
            }
            self.advance();
        }
    }

    /// Returns an error at the next token.
    pub fn report_error(&self, message: impl Into<String>, help: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.next_span(), message, help)
    }

    /// Returns the error for a next token that is not the `expected` one. Tokens that indicate
    /// unsupported Python syntax have their own help, which replaces `default_help`.
    pub fn report_unexpected(&self, expected: &str, default_help: &str) -> SyntaxError {
        let token = self.peek();
        let found = match token {
            Token::Name(text) | Token::Symbol(text) => &format!("`{text}`"),
            Token::Number(_) => "a number",
            Token::String => "a string",
            Token::Newline => "the end of the line",
            Token::EndOfFile => "the end of the file",
        };
        let help = match token {
            Token::Symbol("^") => "write a power as `**`",
            Token::Symbol("<" | ">" | "<=" | ">=" | "==" | "!=") => {
                "programs have no comparisons; use `sign`, `maximum` or `minimum`"
            }
            Token::Name(name) if KEYWORDS.contains(&name) && name != "return" => {
                "a program is one `def` with only assignments and a `return`"
            }
            _ => default_help,
        };
        self.report_error(format!("expected {expected}, found {found}"), help)
    }
}
