//! Describes several programs side by side.

use super::blocks::Block;
use super::changes::format_changes;
use super::format::{MISSING, format_difference, format_fitness};
use super::validation::format_verdict;
use crate::similarity::{Recognition, ScaleProfile};
use crate::stages::changes::MeasuredChange;
use crate::stages::validate::Comparison;
use crate::statistics::Interval;
use serde::Serialize;

/// One column of a comparison.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedProgram {
    /// Its name, as it was given.
    pub name: String,
    /// Its hash, in hexadecimal.
    pub hash: String,
    /// Its source.
    #[serde(rename = "program")]
    pub source: String,
    /// The number of its live statements.
    #[serde(rename = "statements")]
    pub statement_count: usize,
    /// The number of its live states.
    #[serde(rename = "state_tensors")]
    pub state_count: usize,
    /// The cost of its update, relative to AdamW's.
    pub cost: f32,
    /// Its operations and memory on the reference model.
    #[serde(flatten)]
    pub scale: ScaleProfile,
    /// The built-in that it is, if any.
    #[serde(rename = "essentially")]
    pub recognition: Option<Recognition>,
    /// Its fitness with a tuned step size and weight decay, or `None` if it diverged.
    pub fitness: Option<f64>,
    /// That fitness minus the first program's.
    pub difference: Option<Interval>,
    /// Its changes from the first program.
    pub changes: Vec<MeasuredChange>,
    /// The run that it comes from.
    pub run: Option<ComparedRun>,
}

/// What a run has stored about its program.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedRun {
    /// The command that created it.
    pub command: &'static str,
    /// The suite of its first stage.
    #[serde(rename = "suite")]
    pub suite_name: String,
    /// Its seed.
    pub seed: u64,
    /// The number of programs that its finished search proposed.
    #[serde(rename = "programs")]
    pub program_count: Option<u64>,
    /// What its best program was evolved from.
    #[serde(rename = "start")]
    pub start_name: Option<String>,
    /// The suite of `comparisons`.
    #[serde(rename = "validation_suite")]
    pub validation_suite_name: Option<String>,
    /// The verdicts of its own validation.
    pub comparisons: Vec<Comparison>,
}

/// Returns a table with one column for each program, and each one's changes from the first.
pub fn describe_comparison(
    programs: &[ComparedProgram],
    suite_name: &str,
    seed_count: usize,
) -> Vec<Block> {
    let mut rows: Vec<Vec<String>> = Vec::new();
    let mut add_row = |label: &str, format_cell: &dyn Fn(&ComparedProgram) -> Option<String>| {
        let cells = Vec::from_iter(programs.iter().map(format_cell));
        if cells.iter().any(Option::is_some) {
            let cells = cells.into_iter().map(|cell| cell.unwrap_or(MISSING.into()));
            rows.push(std::iter::once(label.into()).chain(cells).collect());
        }
    };
    let format_rounded = |value: f64| Some(dsl::round_to_significant_digits(value, 3).to_string());
    add_row("", &|program| Some(program.name.clone()));
    add_row("hash", &|program| Some(format!("{:.12}", program.hash)));
    add_row("essentially", &|program| {
        let recognition = program.recognition.as_ref()?;
        let suffix = if recognition.is_everywhere {
            ""
        } else {
            " on hidden matrices"
        };
        Some(format!("{}{suffix}", recognition.name))
    });
    add_row("statements", &|program| {
        Some(program.statement_count.to_string())
    });
    add_row("state tensors", &|program| {
        Some(program.state_count.to_string())
    });
    add_row("cost, over AdamW's", &|program| {
        format_rounded(program.cost.into())
    });
    add_row("operations a parameter", &|program| {
        format_rounded(program.scale.flops_per_parameter)
    });
    add_row("state bytes a parameter", &|program| {
        format_rounded(program.scale.state_bytes_per_parameter)
    });
    add_row("fitness", &|program| Some(format_fitness(program.fitness)));
    add_row("loss against the first", &|program| {
        program.difference.map(format_difference)
    });
    add_row("run", &|program| {
        let run = program.run.as_ref()?;
        Some(format!(
            "{} on {}, seed {}",
            run.command, run.suite_name, run.seed
        ))
    });
    add_row("start", &|program| program.run.as_ref()?.start_name.clone());
    add_row("programs proposed", &|program| {
        Some(program.run.as_ref()?.program_count?.to_string())
    });
    add_row("validated on", &|program| {
        program.run.as_ref()?.validation_suite_name.clone()
    });
    let mut baseline_names = Vec::new();
    for comparison in programs
        .iter()
        .flat_map(|program| &program.run)
        .flat_map(|run| &run.comparisons)
    {
        if !baseline_names.contains(&&comparison.baseline_name) {
            baseline_names.push(&comparison.baseline_name);
        }
    }
    for name in baseline_names {
        add_row(&format!("against {name}"), &|program| {
            let comparison = (program.run.as_ref()?.comparisons.iter())
                .find(|own| own.baseline_name == *name)?;
            Some(format!(
                "{} {}",
                format_difference(comparison.difference),
                format_verdict(comparison)
            ))
        });
    }
    let mut blocks = vec![
        Block::Table {
            rows,
            caption: String::new(),
        },
        Block::Text(format!(
            "The fitness is on {seed_count} shared seeds of {suite_name}, after equal tuning of only the step size \
             and the weight decay; lower is better. It is no verdict: `optforge validate` judges programs against \
             each other on held-out tasks. Operations and bytes are on a GPT of 124M parameters."
        )),
    ];
    for program in &programs[1..] {
        blocks.push(Block::Heading(format!(
            "From {} (-) to {} (+)",
            programs[0].name, program.name
        )));
        blocks.push(format_changes(&program.changes));
    }
    blocks
}
