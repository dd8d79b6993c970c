//! Assigns each comment of the source to a line, and finds the marks `# frozen`.

use crate::ir::{Comments, LineComments};
use crate::syntax::error::Span;
use crate::syntax::notes::{FROZEN_MARK, is_generated_note};
use std::ops::Range;

/// An assignment or the `return`, which may span several physical lines.
pub(super) struct SourceLine<'a> {
    /// Empty for the `return`.
    pub name: &'a str,
    pub span: Span,
    pub statement_indices: Range<usize>,
}

/// A comment that ends in `# frozen`.
pub(super) struct FrozenMark {
    pub span: Span,
    /// Those of the lines that it ends.
    pub statement_indices: Range<usize>,
}

/// The locations of the parts of a definition.
pub(super) struct SourceLayout<'a> {
    pub source: &'a str,
    pub signature: Span,
    /// The last is the `return`.
    pub lines: Vec<SourceLine<'a>>,
}

/// Control characters could end a comment in generated code.
fn clean_text(text: &str) -> String {
    text.replace(char::is_control, " ").trim().into()
}

/// Returns the text of `comment` without its mark, and whether it had one. The mark is the last
/// comment of a line, or the first or last clause of a comment.
fn split_mark(comment: &str) -> (String, bool) {
    const SEPARATORS: [char; 4] = ['#', ':', ',', ';'];
    let is_mark =
        |clause: &str| (clause.trim().trim_end_matches('.')).eq_ignore_ascii_case(FROZEN_MARK);
    let text = comment.trim_start_matches('#');
    let rest = match (text.split_once(SEPARATORS), text.rsplit_once(SEPARATORS)) {
        _ if is_mark(text) => Some(""),
        (_, Some((rest, last))) if is_mark(last) => Some(rest),
        (Some((first, rest)), _) if is_mark(first) => Some(rest),
        _ => None,
    };
    (clean_text(rest.unwrap_or(text)), rest.is_some())
}

impl SourceLayout<'_> {
    /// `comment_spans` and `string_spans` are in the order of the source.
    pub fn assign_comments(
        &self,
        comment_spans: &[Span],
        string_spans: &[Span],
    ) -> (Comments, Vec<FrozenMark>) {
        let source = self.source;
        let is_line_end = |&(offset, text): &(usize, &str)| {
            text == "\n" || !source[offset + 1..].starts_with('\n')
        };
        let line_ends = source.match_indices(['\n', '\r']).filter(is_line_end);
        let line_ends = Vec::from_iter(line_ends.map(|(offset, _)| offset));
        let get_row = |offset: usize| line_ends.partition_point(|&end| end < offset);
        let rows = Vec::from_iter(comment_spans.iter().map(|span| get_row(span.start)));
        // The first row of the comments that directly precede the one with `row`.
        let find_block_start = |row: usize| {
            let earlier_rows = rows[..rows.partition_point(|&other| other < row)]
                .iter()
                .rev();
            let adjacent = earlier_rows
                .zip(1..)
                .take_while(|&(other, gap)| other + gap == row);
            row - adjacent.count()
        };
        let first_offset = self.lines[0].span.start;
        let header_rows = find_block_start(get_row(self.signature.start))
            ..find_block_start(get_row(first_offset))
                .max(get_row(self.signature.end) + 1)
                .min(get_row(first_offset));

        let mut header = Vec::new();
        let mut lines = self.create_line_comments();
        let mut marks = Vec::new();
        for (span, &row) in comment_spans.iter().zip(&rows) {
            let (text, is_frozen) = split_mark(&source[span.clone()]);
            let first_index = self
                .lines
                .partition_point(|line| get_row(line.span.end) < row);
            let end_index = self
                .lines
                .partition_point(|line| get_row(line.span.start) <= row);
            let ended_lines = &self.lines[first_index..end_index];
            if is_frozen {
                let bounds = ended_lines.first().zip(ended_lines.last());
                marks.push(FrozenMark {
                    span: span.clone(),
                    statement_indices: bounds.map_or(0..0, |(first, last)| {
                        first.statement_indices.start..last.statement_indices.end
                    }),
                });
            }
            if text.is_empty() || is_generated_note(&text) || row < header_rows.start {
                continue;
            }
            if header_rows.contains(&row) {
                header.push(text);
            } else if ended_lines.is_empty() {
                lines[first_index.min(self.lines.len() - 1)]
                    .leading
                    .push(text);
            } else {
                lines[end_index - 1].trailing.push(text);
            }
        }
        let is_docstring = |span: &&Span| (self.signature.end..first_offset).contains(&span.start);
        for span in string_spans.iter().filter(is_docstring) {
            let texts = source[span.clone()].trim_matches(['"', '\'']).lines();
            header.extend(texts.map(clean_text).filter(|text| !text.is_empty()));
        }
        lines.retain(|line| !line.leading.is_empty() || !line.trailing.is_empty());
        (Comments { header, lines }, marks)
    }

    fn create_line_comments(&self) -> Vec<LineComments> {
        let create_entry = |(index, line): (usize, &SourceLine)| LineComments {
            name: line.name.into(),
            occurrence_index: (self.lines[..index].iter())
                .filter(|earlier| earlier.name == line.name)
                .count(),
            ..LineComments::default()
        };
        self.lines.iter().enumerate().map(create_entry).collect()
    }
}
