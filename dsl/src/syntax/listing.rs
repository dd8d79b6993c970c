//! Joins the printed lines of a program with their comments.

use super::notes::{FROZEN_MARK, list_notes};
use super::printer::{PrintedProgram, print_program};
use crate::ir::{LineComments, Program, Var};
use std::fmt;

/// Comments are aligned after the longest line, but not beyond this many characters.
const MAX_COMMENT_COLUMN: usize = 64;

/// The comments of one printed line.
#[derive(Clone, Default)]
struct PlacedComments {
    leading: Vec<String>,
    trailing: Option<String>,
}

/// `comments` has an entry for each line and for the `return`.
fn join_lines(
    program: &Program,
    printed: &PrintedProgram,
    header: &[String],
    comments: &[PlacedComments],
    width: usize,
) -> String {
    let mut source = format!("{}\n", printed.signature);
    for text in header {
        source += &format!("    # {text}\n");
    }
    if !header.is_empty() {
        source.push('\n');
    }
    let assignments = (printed.lines.iter()).map(|line| {
        (
            &line.text,
            program.statements[line.statement_index].is_frozen,
        )
    });
    for ((code, is_frozen), comments) in
        assignments.chain([(&printed.results, false)]).zip(comments)
    {
        for text in &comments.leading {
            source += &format!("    # {text}\n");
        }
        let mut line = format!("    {code:width$}");
        let mark = is_frozen.then_some(FROZEN_MARK);
        for text in comments.trailing.as_deref().into_iter().chain(mark) {
            line += &format!("  # {text}");
        }
        source += line.trim_end();
        source.push('\n');
    }
    source
}

/// Returns the source of `program` with `# frozen`, but without any other comment.
pub fn format_code(program: &Program) -> String {
    let printed = print_program(program);
    let comments = vec![PlacedComments::default(); printed.lines.len() + 1];
    join_lines(program, &printed, &[], &comments, 0)
}

/// Returns the source of `program`, with the result of `get_comment` after each line and the line's
/// own comments above it. The argument of `get_comment` is the index of the line's outermost statement.
pub fn format_with_comments(
    program: &Program,
    mut get_comment: impl FnMut(usize) -> Option<String>,
) -> String {
    let printed = print_program(program);
    let mut comments = place_comments(program, &printed);
    for (line, comments) in printed.lines.iter().zip(&mut comments) {
        comments.leading.extend(comments.trailing.take());
        comments.trailing = get_comment(line.statement_index);
    }
    let line_lengths = printed.lines.iter().map(|line| line.text.chars().count());
    let width = line_lengths.max().unwrap_or(0).min(MAX_COMMENT_COLUMN);
    join_lines(
        program,
        &printed,
        &program.comments.header,
        &comments,
        width,
    )
}

fn place_notes(program: &Program, printed: &PrintedProgram) -> Vec<PlacedComments> {
    let mut comments = vec![PlacedComments::default(); printed.lines.len() + 1];
    for (statement_index, note) in list_notes(program) {
        let leading = &mut comments[printed.find_line_index(statement_index)].leading;
        if !leading.contains(&note) {
            leading.push(note);
        }
    }
    comments
}

/// Returns the line that the commented one has become, or `None` if it has been removed.
fn find_commented_line(
    program: &Program,
    printed: &PrintedProgram,
    comments: &LineComments,
) -> Option<usize> {
    if comments.name.is_empty() {
        return Some(printed.lines.len());
    }
    let var = program.find_variable(&comments.name)?;
    let find_assignment = |var: Var| {
        let statements = program.statements.iter().enumerate();
        let assignments = statements.filter(|(_, statement)| statement.target == var);
        assignments
            .take(comments.occurrence_index + 1)
            .last()
            .map(|(index, _)| index)
    };
    // Normalization gives the new value of a parameter another name.
    let find_replacement = || match var.state_index() {
        _ if !program.is_parameter(var) => None,
        Some(state_index) => find_assignment(program.state_result(state_index)),
        None => (program.statements.iter())
            .position(|statement| statement.expr.vars().any(|read| read == var)),
    };
    let statement_index = find_assignment(var).or_else(find_replacement)?;
    Some(printed.find_line_index(statement_index))
}

fn place_comments(program: &Program, printed: &PrintedProgram) -> Vec<PlacedComments> {
    let mut placed = place_notes(program, printed);
    for comments in program.comments.lines.iter().rev() {
        let Some(line_index) = find_commented_line(program, printed, comments) else {
            continue;
        };
        let line = &mut placed[line_index];
        let mut texts = [&comments.leading[..], &comments.trailing].concat();
        if line.trailing.is_none() && !comments.trailing.is_empty() {
            line.trailing = texts.pop();
        }
        line.leading.splice(..0, texts);
    }
    placed
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let printed = print_program(self);
        let comments = place_comments(self, &printed);
        formatter.write_str(&join_lines(
            self,
            &printed,
            &self.comments.header,
            &comments,
            0,
        ))
    }
}

/// Programs are equal if their sources are equal, apart from comments.
impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        format_code(self) == format_code(other)
    }
}
