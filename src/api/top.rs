//! The command `top`.

use super::options::check_option;
use crate::error::Result;
use crate::pipeline::Run;
use crate::report::format::format_fitness;
use crate::report::stages::describe_frontier;
use crate::report::{Block, render_text};
use crate::stages::search::FrontierEntry;
use crate::statistics::ScoredProgram;
use crate::storage::StoredProgram;
use dsl::Program;
use dsl::transform::inherit_annotations;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::path::PathBuf;

const DEFAULT_PROGRAM_COUNT: usize = 10;

/// The request of [`list_top_programs`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopRequest {
    /// The run's directory.
    #[serde(rename = "run")]
    pub run_path: PathBuf,
    /// The number of best programs to list. By default 10.
    #[serde(rename = "count")]
    pub program_count: Option<usize>,
}

/// A program that a search has trained.
#[derive(Clone, Debug, Serialize)]
pub struct RankedProgram {
    /// Its hash, in hexadecimal.
    pub hash: String,
    /// Its source, without dead lines.
    #[serde(rename = "program")]
    pub source: String,
    /// Its fitness in the search, which is mostly from one seed.
    pub fitness: Option<f64>,
    /// The number of its statements.
    #[serde(rename = "statements")]
    pub statement_count: usize,
    /// The cost of its update, relative to AdamW's.
    pub cost: f64,
    /// The island that it was proposed on.
    #[serde(rename = "island")]
    pub island_index: u32,
    /// The number of children that had been proposed by then.
    #[serde(rename = "born")]
    pub proposal_index: u64,
}

/// The report of [`list_top_programs`].
#[derive(Clone, Debug, Serialize)]
pub struct TopReport {
    /// The programs with the best fitness.
    pub programs: Vec<RankedProgram>,
    /// The Pareto front of fitness and length.
    #[serde(rename = "by_length")]
    pub length_front: Vec<RankedProgram>,
    /// The Pareto front of fitness and cost.
    #[serde(rename = "by_cost")]
    pub cost_front: Vec<RankedProgram>,
    /// The result of the search, once it has finished.
    pub best: Option<ScoredProgram>,
    /// The best program of each cost class, once the search has finished.
    pub frontier: Vec<FrontierEntry>,
    /// Whether a process is training the run.
    #[serde(rename = "running")]
    pub is_running: bool,
    /// The run's directory.
    #[serde(skip)]
    pub run_path: PathBuf,
}

/// Lists the best programs of a run's search, which may be in progress.
pub fn list_top_programs(request: TopRequest) -> Result<TopReport> {
    let count =
        check_option("count", request.program_count, 1..=100_000)?.unwrap_or(DEFAULT_PROGRAM_COUNT);
    let run = Run::open_for_reading(&request.run_path)?;
    // This fails for a run without a search.
    run.get_pipeline_config()?;
    let database = run.get_database();
    // Read first, so that a report that is not running has the final results.
    let is_running = run.directory.is_locked();
    let starts = database.read_starts()?;
    let scores = run.read_results()?.search.map(|search| search.scores);
    Ok(TopReport {
        programs: convert_programs(database.find_best_programs(count)?, &starts),
        length_front: convert_programs(database.find_length_front()?, &starts),
        cost_front: convert_programs(database.find_cost_front()?, &starts),
        best: scores.as_ref().map(|scores| scores.best.clone()),
        frontier: scores.map_or_default(|scores| scores.frontier),
        is_running,
        run_path: request.run_path,
    })
}

fn convert_programs(programs: Vec<StoredProgram>, starts: &[Program]) -> Vec<RankedProgram> {
    let convert_program = |stored: StoredProgram| RankedProgram {
        hash: stored.hash,
        source: inherit_annotations(&stored.program, starts).to_string(),
        fitness: stored.fitness,
        statement_count: stored.program.call_count(),
        cost: stored.cost,
        island_index: stored.island_index,
        proposal_index: stored.proposal_index,
    };
    programs.into_iter().map(convert_program).collect()
}

impl Display for TopReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.best {
            Some(best) => writeln!(
                formatter,
                "The search's result: {:.12}, fitness {} on fresh seeds.",
                best.hash,
                format_fitness(best.fitness)
            )?,
            None if self.is_running => writeln!(formatter, "The search is in progress.")?,
            None => writeln!(formatter, "The run has no result yet.")?,
        }
        if !self.frontier.is_empty() {
            writeln!(
                formatter,
                "\n{}",
                render_text(&describe_frontier(&self.frontier))
            )?;
        }
        writeln!(
            formatter,
            "Fitness below is mostly from one seed, so it is noisy and optimistic.\n"
        )?;
        for (title, programs) in [
            ("Best fitness", &self.programs),
            ("Best for their length", &self.length_front),
            ("Best for their cost", &self.cost_front),
        ] {
            let header = ["hash", "fitness", "statements", "cost", "island", "born"];
            let table = Block::from_rows(header, programs.iter().map(create_row));
            writeln!(formatter, "{title}:\n{}", render_text(&[table]))?;
        }
        write!(
            formatter,
            "To see one: optforge inspect {}:HASH",
            self.run_path.display()
        )
    }
}

fn create_row(program: &RankedProgram) -> [String; 6] {
    [
        format!("{:.12}", program.hash),
        format_fitness(program.fitness),
        program.statement_count.to_string(),
        format!("{:.2}", program.cost),
        program.island_index.to_string(),
        program.proposal_index.to_string(),
    ]
}
