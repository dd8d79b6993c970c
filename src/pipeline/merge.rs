//! Creates one run from several searches. It holds all their programs, each search's on its own
//! islands.

use super::environment::{Environment, read_environments};
use super::plan::Plan;
use super::run::Run;
use crate::config::PipelineConfig;
use crate::error::Result;
use crate::progress::Progress;
use crate::stages::search::{Budget, MergedSearch, SearchConfig};
use proxy_tasks::data::DatasetCache;
use proxy_tasks::error::format_option;
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite};
use std::path::{Path, PathBuf};

/// Creates the merged run in `path`. `runs` are only read, and may be unfinished.
pub fn merge_runs(
    runs: &[Run],
    path: Option<&Path>,
    seed: Option<u64>,
    datasets: &DatasetCache,
    progress: &Progress,
) -> Result<Run> {
    require!(
        !runs.is_empty(),
        "there are no runs to merge; give at least one"
    );
    let mut config = runs[0].get_pipeline_config()?.search.clone();
    config.suite = runs[0].locate_suite(&config.suite, datasets)?;
    config.evolution.seed = seed.unwrap_or(config.evolution.seed);
    let mut searches = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        check_compatible(run, &runs[0], &config, datasets)?;
        check_distinct(run, &runs[..index])?;
        searches.push(describe_search(run, &config.suite)?);
    }
    for run in runs {
        let current = Environment::get_current();
        let other = read_environments(run.get_database())?
            .into_iter()
            .find(|used| *used != current);
        if let Some(other) = other
            && config.suite.get_backend() == Backend::Native
        {
            progress.show_message(&format!(
                "{} was scored with {other}. Its best programs are rescored with {current} before they are compared.",
                run.directory.path.display()
            ));
        }
    }

    // Data that the first run keeps in its own directory must not be lost with that run.
    let first_directory = runs[0].directory.path.canonicalize().unwrap_or_default();
    let files_to_copy: Vec<PathBuf> = config
        .suite
        .tasks
        .iter()
        .map(|task| PathBuf::from(&task.data))
        .filter(|file| file.parent() == Some(&first_directory))
        .collect();
    let config = PipelineConfig {
        search: config,
        ..PipelineConfig::default()
    };
    Run::create(
        path,
        Plan::Merge { config, searches },
        &files_to_copy,
        datasets,
        |database| {
            runs.iter()
                .try_for_each(|run| database.copy_programs_from(run.get_database()))
        },
    )
}

/// `config` is that of `first_run`, with the current paths of its data.
fn check_compatible(
    run: &Run,
    first_run: &Run,
    config: &SearchConfig,
    datasets: &DatasetCache,
) -> Result<()> {
    let path = run.directory.path.display();
    require!(
        !matches!(run.plan, Plan::Merge { .. }),
        "{path} is itself a merge; give the runs that it was made from"
    );
    let suite = &run.get_pipeline_config()?.search.suite;
    let manifest = run.read_data_manifest()?;
    let first_manifest = first_run.read_data_manifest()?;
    let mut is_compatible = suite.has_same_tasks(&config.suite);
    for (index, task) in suite
        .tasks
        .iter()
        .enumerate()
        .take(config.suite.tasks.len())
    {
        let first_task = &first_run.plan.get_first_suite().tasks[index];
        is_compatible &= match (
            task.get_file_source(),
            first_task.get_file_source(),
            config.suite.tasks[index].get_file_source(),
        ) {
            (Some(source), Some(first_source), Some(located_source)) => {
                // A run from an earlier reader is compared with the first run's recorded fingerprint.
                let mut expected = first_manifest.get_fingerprints(&first_source).to_vec();
                expected.push(datasets.compute_fingerprint(&located_source)?);
                manifest
                    .get_fingerprints(&source)
                    .iter()
                    .any(|fingerprint| expected.contains(fingerprint))
            }
            _ => task.data == first_task.data,
        };
    }
    require!(
        is_compatible,
        "{path} searched on other tasks or data than {}, so their programs cannot be compared; omit it",
        first_run.directory.path.display()
    );
    Ok(())
}

fn check_distinct(run: &Run, earlier_runs: &[Run]) -> Result<()> {
    let own = &run.get_pipeline_config()?.search;
    for earlier_run in earlier_runs {
        let earlier = &earlier_run.get_pipeline_config()?.search;
        let comparable = SearchConfig {
            budget: own.budget,
            suite: own.suite.clone(),
            ..earlier.clone()
        };
        require!(
            comparable != *own,
            "{} has the seed and settings of {}, so it is the same search; omit it, and give each run its own {}",
            run.directory.path.display(),
            earlier_run.directory.path.display(),
            format_option("seed")
        );
    }
    Ok(())
}

/// `suite` has the run's tasks, with the current paths of their data.
fn describe_search(run: &Run, suite: &Suite) -> Result<MergedSearch> {
    let path = run.directory.path.display().to_string();
    let counts = run
        .get_database()
        .read_checkpoint()?
        .unwrap_or_default()
        .counts;
    require!(
        counts.proposal_count > 0,
        "{path} has not searched yet; resume it, or omit it"
    );
    let mut config = run.get_pipeline_config()?.clone();
    config.search.suite = suite.clone();
    config.search.budget = Budget::from_program_count(counts.proposal_count);
    let search_config = PipelineConfig {
        search: config.search,
        ..PipelineConfig::default()
    };
    Ok(MergedSearch {
        settings: Some(search_config.format_ron()),
        path,
        best_source: run.read_best_program()?.to_string(),
        counts,
        extra_start_count: run.get_pipeline_config()?.search.count_starts() - 1,
    })
}
