//! Turns parsed arguments into a request, and its report into output.

use super::arguments::{
    Command, CompareArguments, FunnelArguments, MergeArguments, ResumeArguments, TargetArgument,
    ValidateArguments, build_command,
};
use super::interrupt::cancel_on_signal;
use super::options::{ExecutionOptions, SearchOptions};
use super::watch::watch_top_programs;
use crate::api::{self, ExecutionContext, ExportTarget, ProgramInput, SuiteInput};
use crate::error::Result;
use crate::progress::ProgressSink;
use proxy_tasks::{files, require};
use serde::Serialize;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The PROGRAM argument for standard input.
const STDIN_REFERENCE: &str = "-";

pub(super) struct CommandRunner {
    pub progress_sink: Arc<dyn ProgressSink>,
    /// Set by Ctrl-C.
    pub is_cancelled: Arc<AtomicBool>,
    pub prints_json: bool,
}

impl CommandRunner {
    /// Returns the text for standard output.
    pub fn run_command(&self, command: Command) -> Result<String> {
        match command {
            Command::Discover {
                larger_suite,
                search,
            } => {
                let context = self.create_context(&search.execution)?;
                let request = api::DiscoverRequest {
                    search: create_search_request(search)?,
                    larger_suite: larger_suite.map(SuiteInput::Name),
                };
                self.format_report(api::discover(request, &context))
            }
            Command::Search(options) => {
                let context = self.create_context(&options.execution)?;
                self.format_report(api::search(create_search_request(options)?, &context))
            }
            Command::Resume(arguments) => self.resume(arguments),
            Command::Merge(arguments) => self.merge(arguments),
            Command::Funnel(arguments) => self.funnel(arguments),
            Command::Validate(arguments) => self.validate(arguments),
            Command::Compare(arguments) => self.compare(arguments),
            Command::Simplify {
                seed_count,
                options,
            } => {
                let request = api::SimplifyRequest {
                    program: load_program(&options.reference)?,
                    seed_count,
                    seed: options.seed,
                    tasks: options.tasks.into(),
                };
                self.format_report(api::simplify(
                    request,
                    &self.create_context(&options.execution)?,
                ))
            }
            Command::Ablate {
                start,
                seed_count,
                options,
            } => {
                let request = api::AblateRequest {
                    start: start.as_deref().map(load_program).transpose()?,
                    program: load_program(&options.reference)?,
                    seed_count,
                    seed: options.seed,
                    tasks: options.tasks.into(),
                };
                self.format_report(api::ablate(
                    request,
                    &self.create_context(&options.execution)?,
                ))
            }
            Command::Eval {
                seed_count,
                options,
            } => {
                let request = api::EvalRequest {
                    program: load_program(&options.reference)?,
                    seed_count,
                    seed: options.seed,
                    tasks: options.tasks.into(),
                };
                self.format_report(api::evaluate(
                    request,
                    &self.create_context(&options.execution)?,
                ))
            }
            Command::Tune {
                trial_count,
                seed_count,
                options,
            } => {
                let request = api::TuneRequest {
                    program: load_program(&options.reference)?,
                    trial_count,
                    seed_count,
                    seed: options.seed,
                    tasks: options.tasks.into(),
                };
                self.format_report(api::tune(
                    request,
                    &self.create_context(&options.execution)?,
                ))
            }
            Command::Top {
                run_path,
                program_count,
                is_watching,
            } => {
                let request = api::TopRequest {
                    run_path,
                    program_count,
                };
                self.format_report(if is_watching {
                    watch_top_programs(request, !self.prints_json)
                } else {
                    api::list_top_programs(request)
                })
            }
            Command::Report { run_path } => {
                let context = ExecutionContext {
                    progress_sink: Some(self.progress_sink.clone()),
                    ..ExecutionContext::default()
                };
                self.format_report(api::write_report(
                    api::WriteReportRequest { run_path },
                    &context,
                ))
            }
            Command::Inspect {
                reference,
                other_reference,
            } => self.format_report(api::inspect(api::InspectRequest {
                program: load_program(&reference)?,
                other: other_reference.as_deref().map(load_program).transpose()?,
            })),
            Command::Export {
                reference,
                target,
                name,
                tuned,
                tuned_program_name,
            } => self.format_report(api::export(api::ExportRequest {
                program: load_program(&reference)?,
                target: match target {
                    TargetArgument::Torch => ExportTarget::Torch,
                    TargetArgument::Optax => ExportTarget::Optax,
                    TargetArgument::Latex => ExportTarget::Latex,
                },
                name,
                tuned: tuned.map(|task_name| api::TunedSelection {
                    task_name,
                    program_name: tuned_program_name,
                }),
            })),
            Command::Replay {
                reference,
                input_path,
            } => {
                let request = api::ReplayRequest {
                    program: load_program(&reference)?,
                    input: api::ReplayInput::read(&input_path)?,
                };
                Ok(api::replay(request)?.to_string())
            }
            Command::List => self.format_report(Ok(api::list_builtins())),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut build_command(), "optforge", &mut script);
                let source = String::from_utf8(script).expect("the help is text");
                self.format_report(Ok(api::ExportReport { source }))
            }
        }
    }

    fn resume(&self, arguments: ResumeArguments) -> Result<String> {
        let request = api::ResumeRequest {
            run_path: arguments.run_path,
            program_count: arguments.budget.program_count,
            time: arguments.budget.time,
            data_paths: arguments.data_paths,
            seed: arguments.seed,
        };
        self.format_report(api::resume(
            request,
            &self.create_context(&arguments.execution)?,
        ))
    }

    fn merge(&self, arguments: MergeArguments) -> Result<String> {
        let request = api::MergeRequest {
            run_paths: arguments.run_paths,
            output_directory: arguments.output_directory,
            seed: arguments.seed,
        };
        self.format_report(api::merge(
            request,
            &self.create_context(&arguments.execution)?,
        ))
    }

    fn funnel(&self, arguments: FunnelArguments) -> Result<String> {
        let request = api::FunnelRequest {
            run_path: arguments.run_path,
            suites: arguments.suites.into_iter().map(SuiteInput::Name).collect(),
            data: arguments.data,
            tokenizer: arguments.backend.tokenizer,
            backend: arguments.backend.backend.map(Into::into),
            max_stage_count: arguments.max_stage_count,
            candidate_count: arguments.candidate_count,
            threshold: arguments
                .threshold
                .as_deref()
                .map(load_program)
                .transpose()?,
            trial_count: arguments.trial_count,
            seed: arguments.seed,
        };
        self.format_report(api::funnel(
            request,
            &self.create_context(&arguments.execution)?,
        ))
    }

    fn compare(&self, arguments: CompareArguments) -> Result<String> {
        check_stdin_count(&arguments.references)?;
        let request = api::CompareRequest {
            programs: load_programs(&arguments.references)?,
            seed_count: arguments.seed_count,
            seed: arguments.seed,
            tasks: arguments.tasks.into(),
        };
        self.format_report(api::compare(
            request,
            &self.create_context(&arguments.execution)?,
        ))
    }

    fn validate(&self, arguments: ValidateArguments) -> Result<String> {
        check_stdin_count(
            arguments
                .references
                .iter()
                .chain(&arguments.extra_baselines),
        )?;
        let request = api::ValidateRequest {
            programs: load_programs(&arguments.references)?,
            output_directory: arguments.output_directory,
            baselines: arguments.baselines,
            extra_baselines: load_programs(&arguments.extra_baselines)?,
            trial_count: arguments.trial_count,
            seed_count: arguments.seed_count,
            precision: arguments.precision,
            seed: arguments.seed,
            tasks: arguments.tasks.into(),
            config_path: arguments.config_path,
        };
        self.format_report(api::validate(
            request,
            &self.create_context(&arguments.execution)?,
        ))
    }

    /// Returns the context of a command that trains, which Ctrl-C cancels.
    fn create_context(&self, options: &ExecutionOptions) -> Result<ExecutionContext> {
        let context = ExecutionContext {
            thread_count: options.thread_count,
            device: options.device.clone(),
            job_count: options.job_count,
            is_cancelled: self.is_cancelled.clone(),
            progress_sink: Some(self.progress_sink.clone()),
            ..ExecutionContext::default()
        };
        cancel_on_signal(&context)?;
        Ok(context)
    }

    fn format_report(&self, report: Result<impl Serialize + Display>) -> Result<String> {
        let report = report?;
        if self.prints_json {
            return Ok(serde_json::to_string_pretty(&report).expect("reports serialize"));
        }
        Ok(report.to_string())
    }
}

fn check_stdin_count<'a>(references: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let count = references
        .into_iter()
        .filter(|reference| *reference == STDIN_REFERENCE)
        .count();
    require!(
        count < 2,
        "standard input can be read only once; give the other programs as files"
    );
    Ok(())
}

fn load_programs(references: &[String]) -> Result<Vec<ProgramInput>> {
    references
        .iter()
        .map(|reference| load_program(reference))
        .collect()
}

fn load_program(reference: &str) -> Result<ProgramInput> {
    if reference != STDIN_REFERENCE {
        return ProgramInput::load(reference);
    }
    let source = files::read_text(std::io::stdin(), "standard input")?;
    Ok(ProgramInput {
        name: reference.into(),
        ..ProgramInput::parse("<stdin>", &source)?
    })
}

fn create_search_request(options: SearchOptions) -> Result<api::SearchRequest> {
    Ok(api::SearchRequest {
        output_directory: options.output_directory,
        program_count: options.budget.program_count,
        time: options.budget.time,
        config_path: options.config_path,
        preset: options.preset.map(Into::into),
        overrides: Default::default(),
        starts: load_programs(&options.starts)?,
        seed: options.seed,
        functions: options.functions,
        excluded_functions: options.excluded_functions,
        max_state_count: options.max_state_count,
        max_state_bytes: options.max_state_bytes,
        max_cost: options.max_cost,
        tasks: options.tasks.into(),
    })
}
