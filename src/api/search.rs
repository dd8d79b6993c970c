//! The commands `search` and `discover`.

use super::context::ExecutionContext;
use super::options::{check_budget_options, deserialize_duration};
use super::program_input::ProgramInput;
use super::run_execution::start_run;
use super::run_reports::{DiscoverReport, RunFiles, SearchReport};
use super::session::Session;
use super::task_options::{SuiteInput, TaskOptions};
use crate::config::{
    ConfigFile, ConfigOverrides, PipelineConfig, Tiers, TimeBudget, plan_later_stages,
};
use crate::error::Result;
use crate::pipeline::Plan;
use crate::stages::search::{Budget, Preset, SearchConfig, StartPrograms, is_standard_suite};
use proxy_tasks::error::{format_command, format_option};
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The request of [`search`].
///
/// The configuration is the default, overridden in turn by `config_path`, `preset`, `overrides` and
/// the other fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchRequest {
    /// The run's directory. By default, the first unused `runs/search-N` or `runs/discover-N`.
    #[serde(rename = "out")]
    pub output_directory: Option<PathBuf>,
    /// Ends the search after this many programs.
    #[serde(rename = "programs")]
    pub program_count: Option<u64>,
    /// Ends the command after about this long.
    #[serde(deserialize_with = "deserialize_duration")]
    pub time: Option<Duration>,
    /// A configuration file in RON.
    #[serde(rename = "config")]
    pub config_path: Option<PathBuf>,
    /// A named set of settings.
    pub preset: Option<Preset>,
    /// Individual settings.
    #[serde(skip)]
    pub overrides: ConfigOverrides,
    /// The programs to start from, each on islands of its own.
    #[serde(rename = "start")]
    pub starts: Vec<ProgramInput>,
    /// The same seed and configuration give the same run.
    pub seed: Option<u64>,
    /// The functions, or sets of them, that mutation may insert.
    pub functions: Option<Vec<String>>,
    /// The functions that it may not insert.
    #[serde(rename = "without")]
    pub excluded_functions: Option<Vec<String>>,
    /// The maximum number of state tensors.
    #[serde(rename = "max_state")]
    pub max_state_count: Option<usize>,
    /// The maximum bytes of state for each parameter of the reference model.
    #[serde(rename = "max_memory")]
    pub max_state_bytes: Option<f64>,
    /// The maximum cost of an update, relative to AdamW's.
    pub max_cost: Option<f32>,
    /// The proxy tasks.
    pub tasks: TaskOptions,
}

/// The request of [`discover`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DiscoverRequest {
    /// The search. Its `time` is the budget of all stages together.
    pub search: SearchRequest,
    /// The tasks of all stages after the search, instead of larger versions of the proxy tasks.
    #[serde(rename = "larger")]
    pub larger_suite: Option<SuiteInput>,
}

/// Evolves optimizers, and scores the best against tuned AdamW on fresh seeds.
pub fn search(request: SearchRequest, context: &ExecutionContext) -> Result<SearchReport> {
    let mut session = Session::new(context)?;
    let config = build_config(&request, &mut session)?;
    require!(
        session.select_backend(request.tasks.backend)? != Some(Backend::Torch),
        "{} and {} apply to the stages after a search; omit them, or use {}",
        format_option("backend"),
        format_option("device"),
        format_command("discover")
    );
    start_search(&request, Plan::Search(config), None, &session).map(SearchReport::from)
}

/// Runs a search, the funnel, a simplification and a validation.
pub fn discover(
    mut request: DiscoverRequest,
    context: &ExecutionContext,
) -> Result<DiscoverReport> {
    let mut session = Session::new(context)?;
    let mut larger_suite = request
        .larger_suite
        .as_ref()
        .map(SuiteInput::load)
        .transpose()?;
    if larger_suite.as_ref().is_some_and(Suite::needs_data) {
        let options = TaskOptions {
            suite: request.larger_suite.clone(),
            hidden_widths: None,
            ..request.search.tasks.clone()
        };
        larger_suite = session.load_suite(&options)?;
        // The options describe the larger tasks, and the search keeps its own.
        request.search.tasks = TaskOptions {
            suite: request.search.tasks.suite,
            backend: options.backend,
            hidden_widths: request.search.tasks.hidden_widths,
            ..TaskOptions::default()
        };
    }
    let mut config = build_config(&request.search, &mut session)?;
    let mut tiers = match &larger_suite {
        Some(suite) => Tiers::from_single_suite(suite),
        None => Tiers::for_search(&config.search.suite, &session.datasets)?,
    };
    for suite in tiers
        .list_suites_mut()
        .chain(config.list_later_suites_mut())
    {
        session.apply_backend(suite, request.search.tasks.backend)?;
    }
    let seconds = config.search.budget.seconds;
    let unfitted_stages = plan_later_stages(
        &mut config,
        &tiers,
        session.count_cores(),
        &session.datasets,
    )?;
    let time_budget = seconds.map(|seconds| TimeBudget {
        seconds,
        fitted_config: None,
        unfitted_stages,
    });
    start_search(
        &request.search,
        Plan::Discover(config),
        time_budget.as_ref(),
        &session,
    )
    .map(DiscoverReport::from)
}

fn start_search(
    request: &SearchRequest,
    plan: Plan,
    time_budget: Option<&TimeBudget>,
    session: &Session,
) -> Result<RunFiles> {
    start_run(
        request.output_directory.as_deref(),
        plan,
        &request.starts,
        time_budget,
        session,
    )
}

/// A search on the suite `standard` has defaults of its own. That suite applies if it is named, or
/// if no tasks and no other preset are, and the budget is large enough.
fn build_config(request: &SearchRequest, session: &mut Session) -> Result<PipelineConfig> {
    let has_budget = check_budget_options(request.program_count, request.time)?;
    request
        .starts
        .iter()
        .try_for_each(ProgramInput::check_frozen_lines)?;
    let suite = session.load_suite(&request.tasks)?;
    let file = request
        .config_path
        .as_deref()
        .map(ConfigFile::read)
        .transpose()?;
    let apply_request =
        |defaults| apply_request(request, file.as_ref(), defaults, suite.clone(), has_budget);
    let backend = suite.as_ref().map_or(Backend::Native, Suite::get_backend);
    let mut config = apply_request(SearchConfig::for_backend(backend))?;
    let has_default_method = matches!(request.preset, None | Some(Preset::Default));
    if is_standard_suite(&config.search.suite)
        || has_default_method && config.search.budget.suits_standard_suite()
    {
        let standard_config = apply_request(SearchConfig::for_standard_suite())?;
        if is_standard_suite(&standard_config.search.suite) {
            config = standard_config;
        }
    }
    require!(
        config.search.suite.get_backend() != Backend::Torch,
        "the suite {} needs PyTorch, which is too slow for a search; give it to {} as {}",
        config.search.suite.name,
        format_command("discover"),
        format_option("larger")
    );
    config.search.resolve_defaults()?;
    config
        .search
        .resolve_proposer(session.get_proposer().is_some())?;
    Ok(config)
}

fn apply_request(
    request: &SearchRequest,
    file: Option<&ConfigFile>,
    defaults: SearchConfig,
    suite: Option<Suite>,
    has_budget: bool,
) -> Result<PipelineConfig> {
    let mut config = PipelineConfig {
        search: defaults,
        ..PipelineConfig::default()
    };
    if let Some(preset) = request.preset {
        config.search.apply_preset_defaults(preset);
    }
    if let Some(file) = file {
        file.apply_to(&mut config)?;
    }
    if let Some(preset) = request.preset {
        config.search.apply_preset(preset);
    }
    let budget = Budget {
        program_count: request.program_count,
        teraflop_count: None,
        seconds: request.time.map(|time| time.as_secs_f64()),
    };
    let start_sources = request.starts.iter().map(|start| start.program.to_string());
    let option_overrides = ConfigOverrides {
        seed: request.seed,
        budget: has_budget.then_some(budget),
        start: StartPrograms::new(start_sources.collect()).map(Some),
        functions: request.functions.clone(),
        excluded_functions: request.excluded_functions.clone(),
        max_state_count: request.max_state_count,
        max_state_bytes: request.max_state_bytes.map(Some),
        max_cost: request.max_cost,
        suite,
        ..ConfigOverrides::default()
    };
    for overrides in [request.overrides.clone(), option_overrides] {
        overrides.apply_to(&mut config, Path::new("."));
    }
    config.check()?;
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn standard_suite_applies_if_named_or_if_the_budget_is_large() {
        let cases = [
            (json!({}), "standard", 2),
            (json!({"time": "10m"}), "standard", 2),
            (json!({"programs": 10_000}), "standard", 2),
            (json!({"max_cost": 30}), "standard", 1),
            (
                json!({"programs": 10, "tasks": {"suite": "standard"}}),
                "standard",
                2,
            ),
            (json!({"time": "9m"}), "default", 1),
            (json!({"programs": 9999}), "default", 1),
            (json!({"preset": "paper"}), "default", 1),
            (json!({"tasks": {"suite": "default"}}), "default", 1),
        ];
        let context = ExecutionContext::default();
        for (options, expected_suite, expected_start_count) in cases {
            let request = serde_json::from_value(options.clone()).unwrap();
            let config = build_config(&request, &mut Session::new(&context).unwrap()).unwrap();
            assert_eq!(config.search.suite.name, expected_suite, "{options}");
            assert_eq!(
                config.search.count_starts(),
                expected_start_count,
                "{options}"
            );
        }
    }
}
