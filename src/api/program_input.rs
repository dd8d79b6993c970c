//! A program that a command takes as an argument.

use crate::error::{Error, Result};
use crate::pipeline::Run;
use crate::program_text::{check_frozen_lines, parse_source};
use dsl::syntax::locate_statement;
use dsl::{Layout, Program, SyntaxError, builtin};
use proxy_tasks::error::format_command;
use proxy_tasks::files;
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// The name of the file with a run's best program.
pub(super) const BEST_PROGRAM_FILE: &str = "best.opt";

/// A program with its name and origin. It deserializes from the keys `name`, `source`, `run` and
/// `parent_run`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ProgramRecord")]
pub struct ProgramInput {
    /// Its name in reports.
    pub name: String,
    /// The program.
    pub program: Program,
    /// The text that `program` was parsed from, which error messages quote.
    pub source: String,
    /// The run that it comes from. Commands take their default tasks from there.
    pub run_path: Option<PathBuf>,
    /// If it is the file `best.opt` of a run, that run. A validation treats it as the run itself.
    pub parent_run_path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct ProgramRecord {
    name: String,
    source: String,
    run: Option<PathBuf>,
    parent_run: Option<PathBuf>,
}

impl TryFrom<ProgramRecord> for ProgramInput {
    type Error = Error;

    fn try_from(record: ProgramRecord) -> Result<ProgramInput> {
        Ok(ProgramInput {
            run_path: record.run,
            parent_run_path: record.parent_run,
            ..ProgramInput::parse(&record.name, &record.source)?
        })
    }
}

impl ProgramInput {
    /// Parses source text.
    pub fn parse(name: &str, source: &str) -> Result<ProgramInput> {
        Ok(ProgramInput {
            name: name.into(),
            program: parse_source(source, name)?,
            source: source.into(),
            run_path: None,
            parent_run_path: None,
        })
    }

    /// Loads what `reference` names. In this order, that is a built-in, a run's best program, a
    /// file, or `RUN:HASH` with any unique prefix of a hash.
    pub fn load(reference: &str) -> Result<ProgramInput> {
        if let Some(source) = builtin::get_source(reference) {
            return ProgramInput::parse(reference, source);
        }
        let path = Path::new(reference);
        if path.is_dir() {
            return ProgramInput::load_from_run(reference, path, Run::read_best_program);
        }
        if path.exists() {
            let source = files::read_text(files::open_file(path)?, reference)?;
            return Ok(ProgramInput {
                parent_run_path: find_parent_run(path),
                ..ProgramInput::parse(reference, &source)?
            });
        }
        if let Some((run_path, prefix)) = reference.rsplit_once(':')
            && Path::new(run_path).is_dir()
        {
            return ProgramInput::load_from_run(reference, Path::new(run_path), |run| {
                run.find_program(prefix)
            });
        }
        let default_hint = format!(
            "check the path; {} shows the built-ins",
            format_command("list")
        );
        Err(Error::invalid_input(format!(
            "`{reference}` is not a built-in program, a file or a run; {}",
            dsl::format_suggestion(reference, builtin::names(), &default_hint)
        )))
    }

    fn load_from_run(
        name: &str,
        run_path: &Path,
        read_program: impl FnOnce(&Run) -> Result<Program>,
    ) -> Result<ProgramInput> {
        let program = read_program(&Run::open_for_reading(run_path)?)?;
        Ok(ProgramInput {
            run_path: run_path.canonicalize().ok(),
            ..ProgramInput::parse(name, &program.to_string())?
        })
    }

    /// Refuses the program if it needs a square value that is too large for `layout`, the tensors of
    /// `model_name`.
    pub(super) fn check_square_sizes(&self, layout: &Layout, model_name: &str) -> Result<()> {
        let Err(error) = dsl::check_square_sizes(&self.program, layout) else {
            return Ok(());
        };
        let span = error
            .statement_index
            .and_then(|index| locate_statement(&self.source, index));
        let message = format!("in {model_name}, {}", error.message);
        let located = SyntaxError::new(span.unwrap_or(0..0), message, error.help);
        Err(Error::invalid_input(
            located.render(&self.name, &self.source),
        ))
    }

    /// Refuses a `# frozen` that a command which rewrites the program could not honor.
    pub(super) fn check_frozen_lines(&self) -> Result<()> {
        check_frozen_lines(&self.source, &self.name)
    }

    /// Opens the run that the program comes from. It is `None` if that has since been deleted.
    pub(super) fn open_run(&self) -> Result<Option<Run>> {
        open_existing_run(self.run_path.as_deref())
    }

    /// The same as [`ProgramInput::open_run`], but also for the file `best.opt` of a run.
    pub(super) fn open_run_or_parent(&self) -> Result<Option<Run>> {
        open_existing_run(self.run_path.as_deref().or(self.parent_run_path.as_deref()))
    }
}

fn open_existing_run(path: Option<&Path>) -> Result<Option<Run>> {
    path.filter(|path| path.exists())
        .map(Run::open_for_reading)
        .transpose()
}

fn find_parent_run(file_path: &Path) -> Option<PathBuf> {
    let file_path = file_path.canonicalize().ok()?;
    let directory = file_path.parent()?;
    let is_in_run =
        file_path.ends_with(BEST_PROGRAM_FILE) && Run::open_for_reading(directory).is_ok();
    is_in_run.then(|| directory.into())
}
