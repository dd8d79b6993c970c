//! Prints the code of programs, without comments.
//!
//! A temporary with one use is inlined only where that preserves the order of evaluation, so
//! parsing the text gives the same statements in the same order.

use super::fragment::{Fragment, format_expr, format_number};
use crate::ir::{Arg, Program, Var};

/// A subexpression longer than this many bytes is assigned on its own line.
const MAX_INLINE_LENGTH: usize = 56;
/// The same within a frozen line, which should stay whole. It keeps the nesting within the parser's limit.
const MAX_FROZEN_INLINE_LENGTH: usize = 190;

/// One printed assignment.
pub(super) struct Line {
    /// The index of the statement that is the line's outermost expression.
    pub statement_index: usize,
    pub text: String,
}

/// The lines of a program, without indentation.
pub(super) struct PrintedProgram {
    pub signature: String,
    pub lines: Vec<Line>,
    pub results: String,
}

impl PrintedProgram {
    pub fn find_line_index(&self, statement_index: usize) -> usize {
        self.lines
            .partition_point(|line| line.statement_index < statement_index)
    }
}

/// A temporary that is formatted, and will be inlined if its reader comes next.
struct PendingTemporary {
    statement_index: usize,
    target: Var,
    fragment: Fragment,
}

struct Printer<'a> {
    program: &'a Program,
    /// Indexed by variable. A temporary gets a name when it is first printed.
    names: Vec<Option<String>>,
    /// The suffix of the last generated name.
    last_name_suffix: usize,
    pending_temporaries: Vec<PendingTemporary>,
    lines: Vec<Line>,
}

impl<'a> Printer<'a> {
    /// Creates a printer that has printed the statements of `program` to its `lines`.
    fn print_body(program: &'a Program) -> Printer<'a> {
        let mut printer = Printer {
            program,
            names: program
                .variables()
                .map(|var| program.name(var).map(String::from))
                .collect(),
            last_name_suffix: 0,
            pending_temporaries: Vec::new(),
            lines: Vec::new(),
        };
        let mut read_counts = vec![0; printer.names.len()];
        let mut write_counts = vec![0; printer.names.len()];
        for statement in &program.statements {
            statement
                .expr
                .vars()
                .for_each(|var| read_counts[var.index()] += 1);
            write_counts[statement.target.index()] += 1;
        }
        for (statement_index, statement) in program.statements.iter().enumerate() {
            let target = statement.target;
            let is_inlinable = read_counts[target.index()] == 1
                && write_counts[target.index()] == 1
                && !program.results.contains(&target)
                && program.name(target).is_none()
                && statement.expr.is_call();
            printer.print_statement(statement_index, is_inlinable);
        }
        printer.flush_temporaries();
        printer
    }

    /// Returns the name of `var`. A temporary gets the next unused of `t1`, `t2`, ...
    fn get_or_generate_name(&mut self, var: Var) -> String {
        let generate_name = || {
            loop {
                self.last_name_suffix += 1;
                let name = format!("t{}", self.last_name_suffix);
                if !self.program.names.contains(&name) {
                    return name;
                }
            }
        };
        self.names[var.index()]
            .get_or_insert_with(generate_name)
            .clone()
    }

    fn push_line(&mut self, statement_index: usize, value: Fragment) {
        let name = self.get_or_generate_name(self.program.statements[statement_index].target);
        self.lines.push(Line {
            statement_index,
            text: format!("{name} = {}", value.text),
        });
    }

    /// Prints each pending temporary on its own line.
    fn flush_temporaries(&mut self) {
        for temporary in std::mem::take(&mut self.pending_temporaries) {
            self.push_line(temporary.statement_index, temporary.fragment);
        }
    }

    fn print_statement(&mut self, statement_index: usize, is_inlinable: bool) {
        let statement = &self.program.statements[statement_index];
        let args = statement.expr.args();
        // Arguments are evaluated left to right, so they match the pending stack from its top.
        let mut inlined_args: Vec<Option<Fragment>> = vec![None; args.len()];
        if statement.expr.is_call() {
            for (inlined_arg, arg) in inlined_args.iter_mut().zip(args).rev() {
                let temporary = self.pending_temporaries.pop_if(|last| {
                    let definition = &self.program.statements[last.statement_index];
                    Arg::Var(last.target) == *arg && definition.is_frozen == statement.is_frozen
                });
                *inlined_arg = temporary.map(|temporary| temporary.fragment);
            }
        }
        let is_read = |temporary: &PendingTemporary| args.contains(&Arg::Var(temporary.target));
        if self.pending_temporaries.iter().any(is_read) {
            self.flush_temporaries();
        }
        let arg_fragments = inlined_args
            .into_iter()
            .zip(args)
            .map(|(inlined_arg, arg)| match (inlined_arg, *arg) {
                (Some(fragment), _) => fragment,
                (None, Arg::Var(var)) => Fragment::atom(self.get_or_generate_name(var)),
                (None, Arg::Number(value)) => format_number(value),
            })
            .collect();
        let fragment = format_expr(&statement.expr, arg_fragments);
        let max_length = if statement.is_frozen {
            MAX_FROZEN_INLINE_LENGTH
        } else {
            MAX_INLINE_LENGTH
        };
        if is_inlinable && fragment.text.len() <= max_length {
            self.pending_temporaries.push(PendingTemporary {
                statement_index,
                target: statement.target,
                fragment,
            });
        } else {
            self.flush_temporaries();
            self.push_line(statement_index, fragment);
        }
    }
}

/// Returns the indices of the statements that are printed as lines instead of being inlined.
pub(crate) fn find_line_statements(program: &Program) -> Vec<usize> {
    let lines = Printer::print_body(program).lines;
    lines.into_iter().map(|line| line.statement_index).collect()
}

pub(super) fn print_program(program: &Program) -> PrintedProgram {
    let mut printer = Printer::print_body(program);
    let parameters: Vec<&str> = ([Var::W, Var::G].into_iter())
        .chain(program.states())
        .chain([Var::LR])
        .map(|parameter| program.names[parameter.index()].as_str())
        .collect();
    let results: Vec<String> = (program.results.iter())
        .map(|&result| printer.get_or_generate_name(result))
        .collect();
    PrintedProgram {
        signature: format!("def train({}):", parameters.join(", ")),
        lines: printer.lines,
        results: format!("return {}", results.join(", ")),
    }
}
