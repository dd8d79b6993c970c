//! The comments that the printer adds where a function differs from its namesake in NumPy.

use crate::analysis::ranges::find_implicit_absolute_values;
use crate::ir::{Func, Program};

/// The text of the comment that freezes its line.
pub(super) const FROZEN_MARK: &str = "frozen";
const DIVISION_NOTE: &str = "In this language, a / b is a / (b + 1e-8).";
const ABSOLUTE_VALUE_SUFFIX: &str =
    " applies to the absolute value of a number that can be negative.";

/// Returns the notes, each with the index of its statement.
pub(super) fn list_notes(program: &Program) -> Vec<(usize, String)> {
    let mut functions = program
        .statements
        .iter()
        .map(|statement| statement.expr.func());
    let division_index = functions.position(|func| func == Some(Func::DIVIDE));
    let mut notes = Vec::from_iter(division_index.map(|index| (index, DIVISION_NOTE.into())));
    for index in find_implicit_absolute_values(program) {
        let func = program.statements[index].expr.func().expect("it is a call");
        notes.push((index, format!("Here {}{ABSOLUTE_VALUE_SUFFIX}", func.name)));
    }
    notes
}

/// The parser drops these comments, so that they never repeat or become outdated.
pub(super) fn is_generated_note(text: &str) -> bool {
    text == DIVISION_NOTE || text.ends_with(ABSOLUTE_VALUE_SUFFIX)
}
