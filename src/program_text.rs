//! Programs that configurations and stored results hold as text.

use crate::error::{Error, Result};
use dsl::analysis::compute_structure_hash;
use dsl::transform::ensure_weight_decay;
use dsl::{Program, builtin};
use proxy_tasks::require;

/// Parses `source`. An error names `location` as its file.
pub fn parse_source(source: &str, location: &str) -> Result<Program> {
    dsl::parse(source).map_err(|error| Error::invalid_input(error.render(location, source)))
}

/// Checks that each `# frozen` in `source` marks a line that can be kept. An error names `location`.
pub fn check_frozen_lines(source: &str, location: &str) -> Result<()> {
    dsl::syntax::check_frozen_lines(source)
        .map_err(|error| Error::invalid_input(error.render(location, source)))
}

/// Returns the built-in program that `text` names, or else parses `text` as source.
pub fn parse_name_or_source(text: &str, location: &str) -> Result<Program> {
    let source = builtin::get_source(text).unwrap_or(text);
    require!(
        source.contains('('),
        "{location}: there is no built-in program `{text}`; {}",
        dsl::format_suggestion(
            text,
            builtin::names(),
            "give a built-in's name, or a whole program"
        )
    );
    parse_source(source, location)
}

/// Returns the name of the built-in that differs from `program` at most in its constants, and in the
/// weight decay that tuning adds.
pub fn find_builtin_name(program: &Program) -> Option<&'static str> {
    let hash = compute_structure_hash(program);
    let find_name = |transform: fn(&Program) -> Program| {
        builtin::names().find(|name| compute_structure_hash(&transform(&get_builtin(name))) == hash)
    };
    find_name(Program::clone).or_else(|| find_name(ensure_weight_decay))
}

/// Returns the built-in program `name`.
///
/// # Panics
/// If there is none.
pub fn get_builtin(name: &str) -> Program {
    builtin::get_program(name).expect("the program is built in")
}
