//! Errors in source text.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use std::ops::Range;

/// A range of bytes in the source.
pub type Span = Range<usize>;

/// An error in a program's source, with its location and its fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}; {help}")]
pub struct SyntaxError {
    /// The cause of the error.
    pub message: String,
    /// The suggested fix.
    pub help: String,
    /// The range of bytes in the source that caused the error.
    pub span: Span,
}

impl SyntaxError {
    /// Creates an error at the bytes `span` of a source.
    pub fn new(span: Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        SyntaxError {
            message: message.into(),
            help: help.into(),
            span,
        }
    }

    /// Renders a diagnostic with the message, the location in `file_name`, the underlined line of
    /// `source`, and the fix.
    pub fn render(&self, file_name: &str, source: &str) -> String {
        let snippet = Snippet::source(source)
            .path(file_name)
            .annotation(AnnotationKind::Primary.span(self.span.clone()));
        let report = Level::ERROR
            .no_name()
            .primary_title(&self.message)
            .element(snippet);
        Renderer::plain().render(&[report.element(Level::HELP.message(&self.help))])
    }
}
