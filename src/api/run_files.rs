//! The files that a run writes for people, and the command `report`.

use super::context::ExecutionContext;
use super::program_input::BEST_PROGRAM_FILE;
use super::run_reports::RunFiles;
use crate::error::Result;
use crate::pipeline::{Plan, Run, RunResults};
use crate::program_text::parse_source;
use crate::progress::Progress;
use crate::report::{BestProgram, RunSnapshot, SearchHistory, render_report};
use crate::similarity::{Resemblance, ScaleProfile};
use crate::stages::changes::StartDifference;
use dsl::transform::find_closest_start;
use dsl::{Graph, Program};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const CONFIG_NAME: &str = "settings.ron";
pub(super) const REPORT_NAME: &str = "report.html";

/// The request of [`write_report`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteReportRequest {
    /// The run's directory.
    #[serde(rename = "run")]
    pub run_path: PathBuf,
}

/// The report of [`write_report`].
#[derive(Clone, Debug, Serialize)]
pub struct WrittenReport {
    /// The path of the HTML page.
    pub path: PathBuf,
}

impl Display for WrittenReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.display().fmt(formatter)
    }
}

/// Writes a run's HTML report, with its figures, tables and data. The run may be in progress.
pub fn write_report(
    request: WriteReportRequest,
    context: &ExecutionContext,
) -> Result<WrittenReport> {
    let run = Run::open_for_reading(&request.run_path)?;
    let progress = Progress::new(context.progress_sink.clone());
    let path = RunFileWriter {
        run: &run,
        progress: &progress,
    }
    .write_report(&take_snapshot(&run, run.directory.is_locked())?)?;
    Ok(WrittenReport { path })
}

/// Returns the results of the stages that the run in `run_path` has finished.
pub fn read_results(run_path: &Path) -> Result<RunResults> {
    Run::open_for_reading(run_path)?.read_results()
}

/// Writes the settings with the budget that applies now, if the run is a search, and returns the
/// path that has them.
pub(super) fn save_config(run: &Run) -> Result<Option<PathBuf>> {
    let Some(config) = run.read_effective_config()? else {
        return Ok(None);
    };
    let contents = format!(
        "// A copy of this run's settings. `optforge {} --config` with this file repeats the run.\n{}\n",
        run.plan.get_command_name(),
        config.format_ron()
    );
    run.directory.write_file(CONFIG_NAME, &contents).map(Some)
}

/// Reads what the report shows. If `is_running`, the page will refresh itself.
pub(super) fn take_snapshot(run: &Run, is_running: bool) -> Result<RunSnapshot> {
    let database = run.get_database();
    let mut search_history = None;
    if run.plan.get_pipeline_config().is_some() {
        search_history = Some(SearchHistory {
            progress_by_island: database.compute_progress_by_island()?,
            length_front: database.find_length_front()?,
            rates: database.read_checkpoint()?.unwrap_or_default().history,
        });
    }
    let results = run.read_results()?;
    Ok(RunSnapshot {
        path: run.directory.path.clone(),
        running_time: is_running.then(SystemTime::now),
        plan: match (&run.plan, run.read_effective_config()?) {
            (Plan::Discover(_), Some(config)) => Plan::Discover(config),
            (Plan::Search(_), Some(config)) => Plan::Search(config),
            (plan, _) => plan.clone(),
        },
        suites: run.list_sized_suites()?,
        start_name: run.find_start_name()?,
        best: run
            .read_best_program()
            .ok()
            .map(|program| describe_best(program, run, &results))
            .transpose()?,
        results,
        search_history,
    })
}

fn describe_best(program: Program, run: &Run, results: &RunResults) -> Result<BestProgram> {
    let hash = Graph::new(&program).hash().to_string();
    let mut starts = run.get_database().read_starts()?;
    if matches!(run.plan, Plan::Validate { .. }) {
        starts.extend(run.plan.find_start_program(results));
    }
    let measured = results
        .from_start
        .clone()
        .filter(|difference| difference.hash == hash);
    let list_changes = || {
        Some(StartDifference::new(
            find_closest_start(&program, &starts)?,
            &program,
        ))
    };
    Ok(BestProgram {
        from_start: measured.or_else(list_changes),
        resemblance: Resemblance::new(&program),
        scale: ScaleProfile::new(&program),
        program,
    })
}

pub(super) struct RunFileWriter<'a> {
    pub run: &'a Run,
    pub progress: &'a Progress,
}

impl RunFileWriter<'_> {
    fn write_file(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.run.directory.write_file(name, contents)?;
        self.announce_kept_file(name, &path);
        Ok(path)
    }

    /// Tells the user if the contents for the file `name` went to another `path`.
    fn announce_kept_file(&self, name: &str, path: &Path) {
        let usual_path = self.run.directory.path.join(name);
        if path != usual_path {
            self.progress.show_message(&format!(
                "Kept {}, which has been edited or is from another version of optforge. The current \
                 contents are in {}.",
                usual_path.display(),
                path.display()
            ));
        }
    }

    fn write_report(&self, snapshot: &RunSnapshot) -> Result<PathBuf> {
        let page = render_report(snapshot);
        for artifact in &page.artifacts {
            self.write_file(
                &format!("report-files/{}", artifact.file_name),
                &artifact.contents,
            )?;
        }
        self.write_file(REPORT_NAME, &page.html)
    }

    /// Writes the settings, if the run is a search.
    pub fn write_config(&self) -> Result<()> {
        if let Some(path) = save_config(self.run)? {
            self.announce_kept_file(CONFIG_NAME, &path);
        }
        Ok(())
    }

    /// Keeps the report of the stages that an extended search will run again.
    pub fn archive_report(&self, program_count: u64) -> Result<()> {
        let page = render_report(&take_snapshot(self.run, false)?);
        let path = self.write_file(
            &format!("report-at-{program_count}-programs.html"),
            &page.html,
        )?;
        self.progress.show_message(&format!(
            "Extending the search. The results so far are kept in {}",
            path.display()
        ));
        Ok(())
    }

    /// Writes the best program, its PyTorch export and the report.
    pub fn write_results(&self) -> Result<RunFiles> {
        let snapshot = take_snapshot(self.run, false)?;
        save_config(self.run)?;
        let mut program_path = None;
        let mut torch_path = None;
        if let Some(best) = snapshot.results.get_best_program() {
            let program = parse_source(&best.source, "the run's best program")?;
            program_path = Some(self.write_file(BEST_PROGRAM_FILE, &best.source)?);
            torch_path = Some(self.write_file(
                "forged.py",
                &dsl::export::generate_torch(&program, "Forged"),
            )?);
        }
        Ok(RunFiles {
            report_path: self.write_report(&snapshot)?,
            snapshot,
            program_path,
            torch_path,
        })
    }
}
