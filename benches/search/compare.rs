//! Compares configurations of the search over several seeds, at equal CPU time.

use crate::evaluation::{
    create_runner, create_thread_pool, evaluate_on_fresh_seeds, evaluate_retuned,
    fill_baseline_cache, prepare_tasks,
};
use cpu_time::ProcessTime;
use optforge::config::{ConfigOverrides, PipelineConfig};
use optforge::execution::backends::ThreadPool;
use optforge::execution::{Executor, Job, JobCallback, Runner};
use optforge::stages::search::{
    Budget, Preset, SearchConfig, SearchResult, extend_budget, run_search,
};
use optforge::statistics::{compute_mean, compute_variance_of_mean};
use optforge::storage::RunDirectory;
use optforge::{Error, Result};
use proxy_tasks::files::parse_ron;
use proxy_tasks::spec::Suite;
use proxy_tasks::training::Task;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Each is the name of a preset, or the RON keys that differ from the default configuration.
const ABLATIONS: [&str; 13] = [
    "default",
    "(round: None)",
    "(probe: false)",
    "(rescale: false)",
    "(compound: false)",
    "(aimed_share: 0)",
    "(race_margin: None)",
    "(population: 30)",
    r#"(start: "adamw")"#,
    r#"(functions: ["paper"])"#,
    "paper",
    "constants",
    "random",
];
/// The document with the result of a finished search.
const RESULT_DOCUMENT: &str = "summary";

#[derive(clap::Args)]
pub struct CompareOptions {
    /// Presets, or settings in RON such as '(population: 100)' [default: the ablation table]
    #[arg(default_values = ABLATIONS, hide_default_value = true)]
    settings: Vec<String>,
    /// The CPU seconds of each search, without its final selection
    #[arg(long = "seconds", default_value_t = 25.0)]
    cpu_seconds: f64,
    /// The number of searches with each configuration
    #[arg(long = "seeds", default_value_t = 5, value_parser = clap::value_parser!(u64).range(2..))]
    seed_count: u64,
    /// The funnel-tier suite that the best programs are retuned and evaluated on
    #[arg(long = "larger", default_value = "funnel-100x")]
    larger_suite: String,
    /// Keeps the runs, so that a comparison can be resumed or extended. Empty it when the code changes
    #[arg(long = "out", default_value = "target/search-bench")]
    output_directory: PathBuf,
}

/// A thread pool that is cancelled once the process has used `cpu_seconds` since `start_time`.
struct CpuLimitedPool {
    pool: ThreadPool,
    start_time: ProcessTime,
    cpu_seconds: f64,
}

impl Executor for CpuLimitedPool {
    fn submit_job(&self, job: Job, callback: JobCallback) {
        self.pool.submit_job(job, callback);
    }

    fn is_cancelled(&self) -> bool {
        self.start_time.elapsed().as_secs_f64() >= self.cpu_seconds
    }
}

/// The figures of one search. A fitness is NaN if the best program diverged.
#[derive(Debug)]
struct Measurement {
    fresh_fitness: f64,
    larger_fitness: f64,
    statement_count: usize,
    program_count: u64,
    distinct_program_count: u64,
}

/// Prints a Markdown table with one row for each configuration.
pub fn compare_configurations(options: &CompareOptions) -> Result<()> {
    let larger_tasks = prepare_tasks(&Suite::load(&options.larger_suite)?)?;
    let runner = create_runner(create_thread_pool()?);
    println!(
        "Means over {} seeds, with standard errors; {} CPU seconds each.\n",
        options.seed_count, options.cpu_seconds
    );
    println!(
        "| settings | fresh seeds | {} | statements | programs | trained |",
        options.larger_suite
    );
    println!("|---|---|---|---|---|---|");
    for settings in &options.settings {
        let mut config = parse_settings(settings)?;
        let tasks = prepare_tasks(&config.suite)?;
        let mut measurements = Vec::new();
        for seed in 0..options.seed_count {
            config.evolution.seed = seed;
            let path = format_run_path(options, settings, seed);
            let result = match read_finished_result(&path) {
                Some(result) => result,
                None => run_limited_search(&config, &tasks, &path, options.cpu_seconds, &runner)?,
            };
            let best = dsl::parse(&result.scores.best.source).expect("results are valid programs");
            let fresh_evaluation = evaluate_on_fresh_seeds(&best, &tasks, &runner)?;
            let larger_evaluation = evaluate_retuned(&best, &larger_tasks, &runner)?;
            let measurement = Measurement {
                fresh_fitness: fresh_evaluation.compute_fitness().unwrap_or(f64::NAN),
                larger_fitness: larger_evaluation.compute_fitness().unwrap_or(f64::NAN),
                statement_count: best.call_count(),
                program_count: result.program_count,
                distinct_program_count: result.distinct_program_count,
            };
            eprintln!("{settings}, seed {seed}: {measurement:.3?}");
            measurements.push(measurement);
        }
        println!(
            "| `{settings}` | {} |",
            format_cells(&measurements).join(" | ")
        );
    }
    Ok(())
}

fn format_cells(measurements: &[Measurement]) -> [String; 5] {
    let collect_values =
        |get_value: fn(&Measurement) -> f64| Vec::from_iter(measurements.iter().map(get_value));
    let format_fitness = |values: Vec<f64>| {
        format!(
            "{:.3} ± {:.3}",
            compute_mean(&values),
            compute_variance_of_mean(&values).sqrt()
        )
    };
    let format_count = |values: Vec<f64>| format!("{:.0}", compute_mean(&values));
    [
        format_fitness(collect_values(|row| row.fresh_fitness)),
        format_fitness(collect_values(|row| row.larger_fitness)),
        format_count(collect_values(|row| row.statement_count as f64)),
        format_count(collect_values(|row| row.program_count as f64)),
        format_count(collect_values(|row| row.distinct_program_count as f64)),
    ]
}

/// Returns the configuration for the name of a preset or for RON text, with an unlimited budget.
fn parse_settings(settings: &str) -> Result<SearchConfig> {
    let mut config = PipelineConfig::default();
    match serde_json::from_value::<Preset>(settings.into()) {
        Ok(preset) => {
            config.search.apply_preset_defaults(preset);
            config.search.apply_preset(preset);
        }
        Err(_) => {
            parse_ron::<ConfigOverrides>(settings, settings)?.apply_to(&mut config, Path::new("."))
        }
    }
    config.search.budget = Budget::from_program_count(u64::MAX);
    config.check()?;
    config.search.resolve_defaults()?;
    Ok(config.search)
}

fn format_run_path(options: &CompareOptions, settings: &str, seed: u64) -> PathBuf {
    let mut label = settings.replace(':', "=");
    label.retain(|character| character.is_alphanumeric() || ".,=_".contains(character));
    options
        .output_directory
        .join(format!("{label}-{}s-{seed}", options.cpu_seconds))
}

fn read_finished_result(path: &Path) -> Option<SearchResult> {
    let run = RunDirectory::open_for_reading(path).ok()?;
    run.database.read_document(RESULT_DOCUMENT).ok()?
}

/// Evolves for `cpu_seconds` in a new run at `path`, and then makes the final selection with
/// `runner`, which has no limit.
fn run_limited_search(
    config: &SearchConfig,
    tasks: &[Arc<Task>],
    path: &Path,
    cpu_seconds: f64,
    runner: &Runner,
) -> Result<SearchResult> {
    // An unfinished run has used an unknown part of its CPU time, so it starts again.
    _ = std::fs::remove_dir_all(path);
    let run = RunDirectory::create(Some(path), "", |_| Ok(()))?;
    let database = &run.database;
    let runner = runner.with_run_cache(database.clone());
    fill_baseline_cache(config, tasks, &runner)?;
    let limited_pool = CpuLimitedPool {
        pool: create_thread_pool()?,
        start_time: ProcessTime::now(),
        cpu_seconds,
    };
    let limited_runner = create_runner(limited_pool).with_run_cache(database.clone());
    match run_search(config, tasks, database, &limited_runner, None) {
        Err(Error::Interrupted) => {}
        other => return other,
    }
    let state = database.read_checkpoint()?.unwrap_or_default();
    extend_budget(database, Some(state.counts.proposal_count), None)?;
    let result = run_search(config, tasks, database, &runner, None)?;
    run.write_file("best.opt", &result.scores.best.source)?;
    database.write_document(RESULT_DOCUMENT, &result)?;
    Ok(result)
}
