//! The steps that all commands that create or continue a run share.

use super::live_report::execute_with_live_report;
use super::program_input::ProgramInput;
use super::run_files::{RunFileWriter, save_config};
use super::run_reports::{FunnelReport, RunFiles};
use super::session::Session;
use crate::config::TimeBudget;
use crate::error::Result;
use crate::pipeline::{Plan, Run, RunExecution, save_time_budget};
use crate::stages::funnel::FunnelConfig;
use proxy_tasks::error::{format_option, format_run_command};
use proxy_tasks::require;
use std::path::Path;

/// Creates a run, and executes it. `starts` are the start programs that the user gave.
pub(super) fn start_run(
    path: Option<&Path>,
    plan: Plan,
    starts: &[ProgramInput],
    time_budget: Option<&TimeBudget>,
    session: &Session,
) -> Result<RunFiles> {
    plan.check()?;
    // Every run trains AdamW.
    let adamw = ProgramInput::load("adamw")?;
    for suite in plan.list_suites() {
        let tasks = session.prepare_tasks(&suite)?;
        for program in starts.iter().chain([&adamw]) {
            session.check_program(program, &tasks)?;
        }
    }
    let run = Run::create(
        path,
        plan,
        &session.temporary_files,
        &session.datasets,
        |database| save_time_budget(database, time_budget),
    )?;
    finish_run(&run, session)
}

/// Locks a run for training. `seed`, if it is given, must be the run's.
pub(super) fn open_run(path: &Path, seed: Option<u64>) -> Result<Run> {
    let run = Run::open_for_writing(path)?;
    let run_seed = run.plan.get_seed();
    require!(
        seed.is_none_or(|seed| seed == run_seed),
        "this run's seed is {run_seed} and cannot change; omit {}",
        format_option("seed")
    );
    // Format 1 kept no record of its files, but an unedited `best.opt` equals the stored result.
    if let Some(best) = run.read_results()?.get_best_program() {
        run.directory.mark_as_generated(&best.source)?;
    }
    Ok(run)
}

/// Executes the remaining stages of the run's plan, and writes its files.
pub(super) fn finish_run(run: &Run, session: &Session) -> Result<RunFiles> {
    let writer = RunFileWriter {
        run,
        progress: &session.progress,
    };
    if run.is_finished()? {
        return writer.write_results();
    }
    execute_resumably(run, session, |execution| {
        let results = run.read_results()?;
        if results.iter_funnels().next().is_some()
            && let Some(program_count) = run.find_superseded_program_count(&results)?
        {
            writer.archive_report(program_count)?;
        }
        writer.write_config()?;
        execute_with_live_report(run, || {
            execution.execute_plan(session.count_cores(), || save_config(run).map(drop))
        })?;
        writer.write_results()
    })
}

/// Executes a funnel that is not part of the run's plan, and writes the run's files.
pub(super) fn finish_funnel(
    run: &Run,
    config: &FunnelConfig,
    session: &Session,
) -> Result<FunnelReport> {
    execute_resumably(run, session, |execution| {
        let result = execute_with_live_report(run, || execution.execute_funnel(config))?;
        RunFileWriter {
            run,
            progress: &session.progress,
        }
        .write_results()?;
        Ok(FunnelReport {
            result,
            failures: session.list_failures(),
        })
    })
}

fn execute_resumably<T>(
    run: &Run,
    session: &Session,
    execute: impl FnOnce(RunExecution) -> Result<T>,
) -> Result<T> {
    let path = run.directory.path.display();
    session.progress.show_message(&format!(
        "Run {path}, seed {}, on {} thread(s) with {}",
        run.plan.get_seed(),
        session.count_cores(),
        kernels::instruction_set()
    ));
    session.announce_tasks(run.plan.get_first_suite())?;
    let result = execute(RunExecution::new(
        run,
        &session.datasets,
        &session.create_runner()?,
        session.get_proposer(),
    )?);
    if result.is_err() {
        session.progress.finish_stage();
        session.progress.show_message(&format!(
            "The run is saved. Continue it with {}",
            format_run_command("resume", path)
        ));
    }
    result
}
