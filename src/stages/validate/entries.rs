//! The programs that take part in a validation, with unique names.

use super::config::{START_BASELINE_NAME, ValidationConfig, ValidationProgram};
use crate::error::Result;
use crate::program_text::{get_builtin, parse_name_or_source};
use dsl::analysis::estimate_cost;
use dsl::{Graph, Program, ProgramHash};

pub(super) struct ValidationEntry {
    pub name: String,
    pub program: Program,
    pub hash: ProgramHash,
    /// The cost of its update, relative to AdamW's.
    pub cost: f32,
    /// Whether the user asked for a verdict on it. It can be a baseline too.
    pub is_candidate: bool,
    pub is_baseline: bool,
    /// Whether it is Muon, or the start of a candidate's search.
    pub is_primary: bool,
}

/// Returns the programs that the candidates' searches started from. A built-in has its own name.
fn list_starts(
    config: &ValidationConfig,
    candidates: &[ValidationProgram],
) -> Result<Vec<ValidationProgram>> {
    if !config.has_baseline(START_BASELINE_NAME) {
        return Ok(Vec::new());
    }
    let name_start = |source: &String| {
        let hash = compute_hash(&parse_name_or_source(source, START_BASELINE_NAME)?);
        let name = dsl::builtin::names().find(|name| compute_hash(&get_builtin(name)) == hash);
        Ok(ValidationProgram {
            name: name.unwrap_or(START_BASELINE_NAME).into(),
            source: source.clone(),
            start_source: None,
        })
    };
    let sources = candidates
        .iter()
        .filter_map(|candidate| candidate.start_source.as_ref());
    sources.map(name_start).collect()
}

fn compute_hash(program: &Program) -> ProgramHash {
    Graph::new(program).hash()
}

/// Returns the candidates, then the baselines that are not among them.
///
/// Two programs share an entry only if their names and their hashes are equal. A built-in baseline
/// keeps its name, and any other program with a name that is taken gets its hash appended.
pub(super) fn list_entries(
    config: &ValidationConfig,
    candidates: &[ValidationProgram],
) -> Result<Vec<ValidationEntry>> {
    let builtins: Vec<ValidationProgram> = config
        .list_builtin_baselines()
        .map(|name| ValidationProgram {
            name: name.into(),
            source: name.into(),
            start_source: None,
        })
        .collect();
    let starts = list_starts(config, candidates)?;
    let mut primary_hashes = vec![compute_hash(&get_builtin("muon"))];
    for start in &starts {
        primary_hashes.push(compute_hash(&parse_name_or_source(
            &start.source,
            &start.name,
        )?));
    }
    let mut entries: Vec<ValidationEntry> = Vec::new();
    for (index, given) in candidates
        .iter()
        .chain(&builtins)
        .chain(&starts)
        .chain(&config.extra_baselines)
        .enumerate()
    {
        let is_candidate = index < candidates.len();
        let program = parse_name_or_source(&given.source, &given.name)?;
        let hash = compute_hash(&program);
        let name_owner = if builtins.iter().any(|builtin| builtin.name == given.name) {
            Some(compute_hash(&get_builtin(&given.name)))
        } else {
            entries
                .iter()
                .find(|entry| entry.name == given.name)
                .map(|entry| entry.hash)
        };
        let name = match name_owner {
            Some(owner) if owner != hash => format!("{} ({hash:.8})", given.name),
            _ => given.name.clone(),
        };
        match entries.iter_mut().find(|entry| entry.name == name) {
            Some(entry) => entry.is_baseline |= !is_candidate,
            None => entries.push(ValidationEntry {
                name,
                hash,
                cost: estimate_cost(&Graph::new(&program)),
                program,
                is_candidate,
                is_baseline: !is_candidate,
                is_primary: primary_hashes.contains(&hash),
            }),
        }
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_with_equal_names_and_different_sources_all_take_part() {
        let create_program = |name: &str, source: &str| ValidationProgram {
            name: name.into(),
            source: source.into(),
            start_source: None,
        };
        let config = ValidationConfig {
            baselines: vec!["muon".into()],
            extra_baselines: vec![
                create_program("muon", "lamb"),
                create_program("mine", "lion"),
                create_program("muon", "muon"),
            ],
            ..ValidationConfig::default()
        };
        let candidates = [
            create_program("adamw", "sgd"),
            create_program("mine", "signum"),
            create_program("muon", "muon"),
        ];
        let entries = list_entries(&config, &candidates).unwrap();
        let format_name =
            |name, builtin| format!("{name} ({:.8})", Graph::new(&get_builtin(builtin)).hash());
        let roles: Vec<_> = entries
            .into_iter()
            .map(|entry| (entry.name, entry.is_candidate, entry.is_baseline))
            .collect();
        assert_eq!(
            roles,
            [
                (format_name("adamw", "sgd"), true, false),
                ("mine".into(), true, false),
                ("muon".into(), true, true),
                ("adamw".into(), false, true),
                (format_name("muon", "lamb"), false, true),
                (format_name("mine", "lion"), false, true),
            ]
        );
    }
}
