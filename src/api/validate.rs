//! The command `validate`.

use super::context::ExecutionContext;
use super::options::{SEED_COUNT_RANGE, TRIAL_COUNT_RANGE, check_option, deserialize_precision};
use super::program_input::ProgramInput;
use super::run_execution::start_run;
use super::run_reports::ValidateReport;
use super::session::Session;
use super::task_options::TaskOptions;
use crate::config::{ConfigOverrides, PipelineConfig, Tiers};
use crate::error::Result;
use crate::pipeline::{Plan, Run};
use crate::program_text::parse_name_or_source;
use crate::stages::search::StartPrograms;
use crate::stages::validate::{ValidationConfig, ValidationProgram, run_validation};
use dsl::transform::find_closest_start;
use proxy_tasks::error::{format_command, format_option};
use proxy_tasks::spec::{Suite, Tier};
use proxy_tasks::training::prepare_optional_suite;
use proxy_tasks::{files, require};
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// The request of [`validate`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ValidateRequest {
    /// The programs to give verdicts on. There must be at least one.
    pub programs: Vec<ProgramInput>,
    /// Makes the validation a run in this directory, which can resume and has a report.
    #[serde(rename = "out")]
    pub output_directory: Option<PathBuf>,
    /// The names of the built-in baselines to use. By default all, and AdamW always.
    pub baselines: Option<Vec<String>>,
    /// Further baselines.
    #[serde(rename = "against")]
    pub extra_baselines: Vec<ProgramInput>,
    /// The number of trials of one tuning at each horizon, for each program on each task.
    #[serde(rename = "trials")]
    pub trial_count: Option<usize>,
    /// The number of shared seeds that every program gets. Close comparisons get more.
    #[serde(rename = "seeds")]
    pub seed_count: Option<usize>,
    /// Continues until the intervals have this radius, as a fraction of the loss.
    #[serde(deserialize_with = "deserialize_precision")]
    pub precision: Option<f64>,
    /// Determines the seeds of tuning and of reporting.
    pub seed: u64,
    /// The tasks. By default, held-out tasks on the user's data that the programs' runs used, or
    /// else the suite `quick`.
    pub tasks: TaskOptions,
    /// A configuration file in RON. Its key `validation` replaces the defaults of the other fields,
    /// and its key `start` adds the programs that the candidates were evolved from.
    #[serde(rename = "config")]
    pub config_path: Option<PathBuf>,
}

/// Gives each candidate that has no start one of `starts`: that with the same index if there are equally
/// many, else the closest.
fn assign_starts(candidates: &mut [ValidationProgram], starts: &StartPrograms) -> Result<()> {
    let starts = starts
        .as_slice()
        .iter()
        .map(|start| parse_name_or_source(start, "start"));
    let starts = starts.collect::<Result<Vec<_>>>()?;
    let is_paired = starts.len() == candidates.len();
    for (index, candidate) in candidates.iter_mut().enumerate() {
        let start = if is_paired {
            starts.get(index)
        } else {
            find_closest_start(
                &parse_name_or_source(&candidate.source, "program")?,
                &starts,
            )
        };
        if candidate.start_source.is_none() {
            candidate.start_source = start.map(dsl::Program::to_string);
        }
    }
    Ok(())
}

/// Compares programs with tuned baselines on held-out tasks.
pub fn validate(request: ValidateRequest, context: &ExecutionContext) -> Result<ValidateReport> {
    let mut session = Session::new(context)?;
    require!(
        !request.programs.is_empty(),
        "there is no program to validate; give at least one"
    );
    let trial_count = check_option("trials", request.trial_count, TRIAL_COUNT_RANGE)?;
    let seed_count = check_option("seeds", request.seed_count, SEED_COUNT_RANGE)?;
    let programs = open_programs(&request.programs)?;
    let file = request
        .config_path
        .as_deref()
        .map(read_config)
        .transpose()?;
    let has_tasks = request.tasks.suite.is_some() || request.tasks.data.is_some();
    let mut default = match file.as_ref().and_then(|file| file.validation.clone()) {
        Some(config) if !has_tasks => config,
        config => {
            let suites = select_suites(&request.tasks, &programs, &mut session)?;
            let config =
                config.unwrap_or_else(|| ValidationConfig::for_suite(suites.held_out.clone()));
            ValidationConfig {
                suite: suites.held_out,
                proxy_suite: suites.proxy.or(config.proxy_suite),
                ..config
            }
        }
    };
    session.apply_backend(&mut default.suite, request.tasks.backend)?;
    default
        .extra_baselines
        .extend(convert_programs(&open_programs(&request.extra_baselines)?)?);
    let mut config = ValidationConfig {
        trial_count: trial_count.unwrap_or(default.trial_count),
        precision: request.precision.or(default.precision),
        baselines: request.baselines.unwrap_or(default.baselines),
        ..default
    };
    if let Some(seed_count) = seed_count {
        config.set_seed_count(seed_count);
    }
    config.check()?;
    let tasks = session.prepare_tasks(&config.suite)?;
    let proxy_tasks = prepare_optional_suite(config.proxy_suite.as_ref(), &session.datasets)?;
    for program in request.programs.iter().chain(&request.extra_baselines) {
        session.check_program(program, &tasks)?;
        session.check_program(program, &proxy_tasks)?;
    }
    let mut candidates = convert_programs(&programs)?;
    if let Some(starts) = file.and_then(|file| file.search.start) {
        assign_starts(&mut candidates, &starts)?;
    }
    drop(programs);
    if let Some(path) = &request.output_directory {
        let plan = Plan::Validate {
            candidates,
            config,
            seed: request.seed,
        };
        return start_run(Some(path), plan, &[], None, &session).map(ValidateReport::from);
    }
    session.announce_tasks(&config.suite)?;
    Ok(ValidateReport {
        result: run_validation(
            &config,
            &candidates,
            &proxy_tasks,
            &tasks,
            request.seed,
            &session.create_runner()?,
        )?,
        failures: session.list_failures(),
        run: None,
    })
}

fn read_config(path: &Path) -> Result<PipelineConfig> {
    let mut config = PipelineConfig::default();
    files::read_ron::<ConfigOverrides>(path)?.apply_to(&mut config, path.parent().unwrap_or(path));
    require!(
        config.validation.is_some(),
        "{} has no key `validation`; add one, or give the settings.ron of {}",
        path.display(),
        format_command("discover")
    );
    Ok(config)
}

/// A program, and the run that it comes from.
struct OpenProgram<'a> {
    input: &'a ProgramInput,
    run: Option<Run>,
}

fn open_programs(inputs: &[ProgramInput]) -> Result<Vec<OpenProgram<'_>>> {
    let open_program = |input| {
        let run = ProgramInput::open_run_or_parent(input)?;
        Ok(OpenProgram { input, run })
    };
    inputs.iter().map(open_program).collect()
}

fn convert_programs(programs: &[OpenProgram]) -> Result<Vec<ValidationProgram>> {
    let convert_program = |OpenProgram { input, run }: &OpenProgram| {
        let start = match run {
            Some(run) => run.plan.find_start_program(&run.read_results()?),
            None => None,
        };
        Ok(ValidationProgram {
            name: input.name.clone(),
            source: input.program.to_string(),
            start_source: start.map(|start| start.to_string()),
        })
    };
    programs.iter().map(convert_program).collect()
}

/// The tasks of a validation, and the smaller ones on which every program is tuned first.
struct ValidationSuites {
    held_out: Suite,
    proxy: Option<Suite>,
}

impl ValidationSuites {
    /// Of the suites that are given whole, only ladders and the larger built-in ones have a lower tier.
    fn from_suite(suite: Suite) -> ValidationSuites {
        let is_above_proxy_tier =
            suite.tier != Tier::Proxy && Suite::list_builtins().any(|builtin| builtin == suite);
        ValidationSuites {
            proxy: (is_above_proxy_tier || suite.is_ladder).then(|| Suite::get_builtin("default")),
            held_out: suite,
        }
    }

    fn derive_from(proxy: Suite, session: &Session) -> Result<ValidationSuites> {
        Ok(ValidationSuites {
            held_out: Tiers::derive_from(&proxy, &session.datasets)?.quick_held_out,
            proxy: Some(proxy),
        })
    }
}

fn select_suites(
    options: &TaskOptions,
    programs: &[OpenProgram],
    session: &mut Session,
) -> Result<ValidationSuites> {
    if let Some(suite) = session.load_suite(options)? {
        if options.derives_tasks() {
            return ValidationSuites::derive_from(suite, session);
        }
        let mut suites = ValidationSuites::from_suite(suite);
        if suites.proxy.is_none() {
            suites.proxy = find_search_suite(programs, session);
        }
        return Ok(suites);
    }
    let mut selected: Option<(&str, ValidationSuites)> = None;
    for OpenProgram { input, run } in programs {
        let Some(run) = run else {
            continue;
        };
        let Some(suites) = find_run_suites(run, session)? else {
            continue;
        };
        let fingerprints = list_fingerprints(&suites.held_out, session)?;
        let (first_name, first_suites) = selected.get_or_insert((&input.name, suites));
        require!(
            list_fingerprints(&first_suites.held_out, session)? == fingerprints,
            "{first_name} and {} come from runs with different tasks or data; choose with {} or {}",
            input.name,
            format_option("data"),
            format_option("suite")
        );
    }
    Ok(match selected {
        Some((_, suites)) => suites,
        None => ValidationSuites::from_suite(ValidationConfig::default().suite),
    })
}

/// Returns the built-in models that the first candidate from a search has been tuned on, so that
/// the baselines are tuned on them too. The search's data may be gone, as nothing else needs it.
fn find_search_suite(programs: &[OpenProgram], session: &Session) -> Option<Suite> {
    let mut runs = programs.iter().filter_map(|program| program.run.as_ref());
    let (run, suite) = runs.find_map(|run| Some((run, run.plan.get_native_search_suite()?)))?;
    session.locate_suite(run, suite).ok()
}

fn list_fingerprints(suite: &Suite, session: &Session) -> Result<Vec<[u8; 32]>> {
    Ok(session
        .prepare_tasks(suite)?
        .iter()
        .map(|task| *task.get_fingerprint())
        .collect())
}

/// Returns the tasks on the user's data that go with `run`, if it has such data.
fn find_run_suites(run: &Run, session: &Session) -> Result<Option<ValidationSuites>> {
    let config = match &run.plan {
        Plan::Validate { config, .. } => Some(config),
        _ => run.get_pipeline_config()?.validation.as_ref(),
    };
    let locate_suite = |suite| session.locate_suite(run, suite);
    if let Some(config) = config.filter(|config| config.suite.has_user_data()) {
        let proxy = (config.proxy_suite.as_ref()).or(run.plan.get_native_search_suite());
        return Ok(Some(ValidationSuites {
            held_out: locate_suite(&config.suite)?,
            proxy: proxy.map(locate_suite).transpose()?,
        }));
    }
    let proxy_suite = run.plan.get_first_suite();
    if !proxy_suite.has_user_data() {
        return Ok(None);
    }
    ValidationSuites::derive_from(locate_suite(proxy_suite)?, session).map(Some)
}
