//! The command `funnel`.

use super::context::ExecutionContext;
use super::options::{TRIAL_COUNT_RANGE, check_option};
use super::program_input::ProgramInput;
use super::run_execution::{finish_funnel, open_run};
use super::run_reports::FunnelReport;
use super::session::Session;
use super::task_options::{BackendChoice, SuiteInput, TaskOptions};
use crate::config::{EffortLevel, Tiers};
use crate::error::Result;
use crate::pipeline::{Plan, Run};
use crate::stages::funnel::{FunnelConfig, FunnelStageConfig};
use proxy_tasks::error::format_option;
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite};
use serde::Deserialize;
use std::path::PathBuf;

/// Each stage admits the previous stage's limit divided by this.
const STAGE_REDUCTION_FACTOR: usize = 5;

/// The request of [`funnel`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FunnelRequest {
    /// The run's directory.
    #[serde(rename = "run")]
    pub run_path: PathBuf,
    /// The suite of each stage. By default, tasks of 10 and 100 times the proxy tasks' cost.
    #[serde(rename = "suite")]
    pub suites: Vec<SuiteInput>,
    /// The data of suites that have none of their own.
    pub data: Option<String>,
    /// For a suite of GPTs: a model's name, or a directory or file that holds a tokenizer.
    pub tokenizer: Option<String>,
    /// What trains the stages. By default, what their suites say.
    pub backend: Option<BackendChoice>,
    /// Stops after this many stages.
    #[serde(rename = "stages")]
    pub max_stage_count: Option<usize>,
    /// The number of programs that enter the first stage.
    #[serde(rename = "entrants")]
    pub candidate_count: Option<usize>,
    /// The program to beat, once it is tuned. By default the search's start.
    pub threshold: Option<ProgramInput>,
    /// The number of tuning trials for each program.
    #[serde(rename = "trials")]
    pub trial_count: Option<usize>,
    /// If it is given, it must be the run's seed.
    pub seed: Option<u64>,
}

/// Promotes a run's best programs through larger tasks, and retunes them at each stage.
pub fn funnel(request: FunnelRequest, context: &ExecutionContext) -> Result<FunnelReport> {
    let mut session = Session::new(context)?;
    check_option("stages", request.max_stage_count, 1..=100)?;
    check_option("entrants", request.candidate_count, 1..=100_000)?;
    check_option("trials", request.trial_count, TRIAL_COUNT_RANGE)?;
    let mut run = open_run(&request.run_path, request.seed)?;
    run.update_data_paths(&[], &session.datasets)?;
    let config = build_config(&request, &run, &mut session)?;
    config.check()?;
    for stage in &config.stages {
        session.prepare_tasks(&stage.suite)?;
    }
    // This fails if the run has not scored a program yet.
    run.read_best_program()?;
    finish_funnel(&run, &run.register_funnel(config)?, &session)
}

fn build_config(request: &FunnelRequest, run: &Run, session: &mut Session) -> Result<FunnelConfig> {
    let pipeline = run.get_pipeline_config()?;
    require!(
        !request.suites.is_empty() || request.data.is_none() && request.tokenizer.is_none(),
        "{} and {} apply to a suite without data; also give {}",
        format_option("data"),
        format_option("tokenizer"),
        format_option("suite")
    );
    let mut suites: Vec<Suite> = Vec::new();
    for suite in &request.suites {
        suites.extend(session.load_suite(&TaskOptions {
            suite: Some(suite.clone()),
            data: request.data.clone(),
            tokenizer: request.tokenizer.clone(),
            ..TaskOptions::default()
        })?);
    }
    let mut config = match (&run.plan, &pipeline.funnel) {
        // The funnel in a plan of `discover` has already run.
        (Plan::Search(_), Some(configured)) => configured.clone(),
        _ => {
            let external_suite = suites
                .first()
                .filter(|suite| suite.get_backend() != Backend::Native);
            let tiers = Tiers::for_search(
                external_suite.unwrap_or(&pipeline.search.suite),
                &session.datasets,
            )?;
            EffortLevel::for_backend(tiers.first_funnel.get_backend())
                .double()
                .plan_funnel(&tiers)
        }
    };
    let first_stage = config.stages[0].clone();
    if !suites.is_empty() {
        let create_stage = |suite| FunnelStageConfig {
            suite,
            ..first_stage.clone()
        };
        config.stages = suites.into_iter().map(create_stage).collect();
    }
    config
        .stages
        .truncate(request.max_stage_count.unwrap_or(usize::MAX));
    let resizes_stages = request.candidate_count.is_some() || !request.suites.is_empty();
    let mut candidate_count = request
        .candidate_count
        .unwrap_or(first_stage.max_candidate_count);
    for stage in &mut config.stages {
        session.apply_backend(&mut stage.suite, request.backend)?;
        stage.trial_count = request.trial_count.unwrap_or(stage.trial_count);
        if resizes_stages {
            stage.max_candidate_count = candidate_count;
        }
        candidate_count = candidate_count.div_ceil(STAGE_REDUCTION_FACTOR);
    }
    if let Some(threshold) = &request.threshold {
        config.threshold = Some(threshold.program.to_string());
    }
    Ok(config)
}
