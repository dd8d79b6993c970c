//! The reports of the commands that create or continue a run.

use crate::execution::EvaluatorFailure;
use crate::pipeline::RunResults;
use crate::report::{Block, RunSnapshot, changes, render_text, stages, summary, validation};
use crate::stages::changes::StartDifference;
use crate::stages::funnel::FunnelResult;
use crate::stages::search::SearchResult;
use crate::stages::validate::ValidationResult;
use serde::{Serialize, Serializer};
use std::fmt::{self, Display};
use std::path::PathBuf;

/// A run, and the files that its last command wrote. It serializes as the run's path.
///
/// A file has another name than usual if the user has edited the one with the usual name.
#[derive(Clone, Debug)]
pub struct RunFiles {
    /// The state of the run, and its directory.
    pub snapshot: RunSnapshot,
    /// The best program, usually `best.opt`. A validation has none.
    pub program_path: Option<PathBuf>,
    /// Its PyTorch export, usually `forged.py`.
    pub torch_path: Option<PathBuf>,
    /// The HTML report, usually `report.html`.
    pub report_path: PathBuf,
}

impl Serialize for RunFiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.snapshot.path.display())
    }
}

impl RunFiles {
    /// Describes all stages and the conclusion, and lists the files.
    fn describe_run(&self) -> Vec<Block> {
        let mut blocks = summary::describe_stages(&self.snapshot.results);
        blocks.extend(summary::describe_best_changes(&self.snapshot));
        blocks.extend(summary::describe_conclusion(&self.snapshot));
        let mut lines = Vec::new();
        for (label, path) in [
            ("Program:", self.program_path.as_ref()),
            ("PyTorch:", self.torch_path.as_ref()),
            ("Report: ", Some(&self.report_path)),
        ] {
            lines.extend(path.map(|path| format!("{label} {}", path.display())));
        }
        blocks.push(Block::Code(lines.join("\n")));
        blocks
    }
}

/// Writes a report's blocks, followed by the failures of the user's evaluators.
pub(super) fn write_blocks(
    formatter: &mut fmt::Formatter,
    mut blocks: Vec<Block>,
    failures: &[EvaluatorFailure],
) -> fmt::Result {
    blocks.extend(summary::describe_failures(failures));
    formatter.write_str(&render_text(&blocks))
}

/// The report of [`search`](super::search()) and of [`merge`](super::merge()).
#[derive(Clone, Debug, Serialize)]
pub struct SearchReport {
    /// The best program, its scores and the search's totals.
    #[serde(flatten)]
    pub result: SearchResult,
    /// The best program as a difference from its start, unless a later stage has replaced it.
    pub from_start: Option<StartDifference>,
    /// The failures of the user's evaluators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
    /// The run.
    pub run: RunFiles,
}

impl Display for SearchReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut blocks = stages::describe_search(&self.result);
        blocks.extend(
            self.from_start
                .iter()
                .flat_map(changes::describe_difference),
        );
        write_blocks(formatter, blocks, &self.failures)?;
        let run_path = self.run.snapshot.path.display();
        let program_path = self.run.program_path.clone().unwrap_or_default();
        let program_path = program_path.display();
        if self.run.snapshot.results.get_funnel_best().is_some() {
            return write!(
                formatter,
                "\n{program_path} has the funnel's best program, not this one."
            );
        }
        write!(
            formatter,
            "\nProgram: {program_path}\nNext:    optforge funnel {run_path}, or optforge top {run_path}"
        )
    }
}

/// The report of [`discover`](super::discover()).
#[derive(Clone, Debug, Serialize)]
pub struct DiscoverReport {
    /// The result of every stage.
    #[serde(flatten)]
    pub results: RunResults,
    /// The run.
    pub run: RunFiles,
}

impl Display for DiscoverReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write_blocks(formatter, self.run.describe_run(), &[])
    }
}

/// The report of [`validate`](super::validate()).
#[derive(Clone, Debug, Serialize)]
pub struct ValidateReport {
    /// The verdicts, and the results on each task.
    #[serde(flatten)]
    pub result: ValidationResult,
    /// The failures of the user's evaluators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
    /// The run, if the request had an output directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunFiles>,
}

impl Display for ValidateReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(run) = &self.run {
            return write_blocks(formatter, run.describe_run(), &[]);
        }
        let mut blocks = validation::describe_task_results(&self.result);
        blocks.extend(validation::describe_verdicts(&self.result));
        write_blocks(formatter, blocks, &self.failures)
    }
}

/// The report of [`funnel`](super::funnel()).
#[derive(Clone, Debug, Serialize)]
pub struct FunnelReport {
    /// The stages, and the best program.
    #[serde(flatten)]
    pub result: FunnelResult,
    /// The failures of the user's evaluators in this command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
}

impl Display for FunnelReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write_blocks(
            formatter,
            stages::describe_funnel(&self.result),
            &self.failures,
        )
    }
}

impl From<RunFiles> for SearchReport {
    fn from(run: RunFiles) -> SearchReport {
        let results = &run.snapshot.results;
        let result = results.search.clone().expect("the search has finished");
        SearchReport {
            from_start: results
                .from_start
                .clone()
                .filter(|difference| difference.hash == result.scores.best.hash),
            result,
            failures: results.failures.clone(),
            run,
        }
    }
}

impl From<RunFiles> for DiscoverReport {
    fn from(run: RunFiles) -> DiscoverReport {
        DiscoverReport {
            results: run.snapshot.results.clone(),
            run,
        }
    }
}

impl From<RunFiles> for ValidateReport {
    fn from(run: RunFiles) -> ValidateReport {
        let results = &run.snapshot.results;
        ValidateReport {
            result: results
                .validation
                .clone()
                .expect("the validation has finished"),
            failures: results.failures.clone(),
            run: Some(run),
        }
    }
}
