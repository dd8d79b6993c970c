//! Executes the stages that a run has not finished, and saves each result.

use super::deadline::Deadline;
use super::environment::{Environment, record_environment};
use super::plan::Plan;
use super::results::{RunResults, Winner};
use super::run::Run;
use crate::config::{LaterStage, PipelineConfig};
use crate::error::{Error, Result};
use crate::execution::Runner;
use crate::program_text::{find_builtin_name, parse_source};
use crate::stages::changes::{StartDifference, ablate_changes};
use crate::stages::funnel::{
    FunnelConfig, FunnelContext, FunnelResult, run_funnel, select_funnel_candidates,
};
use crate::stages::search::{Proposer, run_search, select_merged_best, select_start_programs};
use crate::stages::simplify::{SimplifyConfig, run_simplification};
use crate::stages::validate::{ValidationConfig, ValidationProgram, run_validation};
use crate::statistics::ScoredProgram;
use crate::storage::StoredProgram;
use dsl::analysis::estimate_cost;
use dsl::transform::{find_closest_start, inherit_annotations};
use dsl::{Graph, Program};
use proxy_tasks::data::DatasetCache;
use proxy_tasks::spec::{Backend, Suite};
use proxy_tasks::training::{Task, prepare_optional_suite, prepare_suite};
use std::sync::Arc;

const MAX_CHANGE_SEED_COUNT: usize = 8;

/// A run that is being trained.
pub struct RunExecution<'a> {
    run: &'a Run,
    datasets: &'a DatasetCache,
    runner: Runner,
    proposer: Option<&'a dyn Proposer>,
    results: RunResults,
}

impl<'a> RunExecution<'a> {
    /// Prepares to train `run`, which must be open for writing.
    pub fn new(
        run: &'a Run,
        datasets: &'a DatasetCache,
        runner: &Runner,
        proposer: Option<&'a dyn Proposer>,
    ) -> Result<Self> {
        Ok(RunExecution {
            run,
            datasets,
            proposer,
            runner: runner.with_run_cache(run.directory.database.clone()),
            results: run.read_results()?,
        })
    }

    /// Executes all remaining stages of the plan, whose time budget is for `core_count` cores.
    /// `after_search` is called once a search has its final budget.
    pub fn execute_plan(
        self,
        core_count: usize,
        after_search: impl FnOnce() -> Result<()>,
    ) -> Result<RunResults> {
        self.execute_and_save(|execution| match &execution.run.plan {
            Plan::Search(config) => execution.finish_search(config, after_search),
            Plan::Discover(config) => {
                let deadline = Deadline::start(execution.run, &execution.results, core_count)?;
                execution.finish_search(config, after_search)?;
                execution.finish_later_stages(config.clone(), deadline)
            }
            Plan::Merge { config, searches } => {
                let tasks = execution.prepare_tasks(&config.search.suite)?;
                let database = execution.run.get_database();
                execution.results.search = Some(select_merged_best(
                    &config.search,
                    searches,
                    &tasks,
                    database,
                    &execution.runner,
                )?);
                execution.explain_search_result()
            }
            Plan::Validate {
                candidates, config, ..
            } => execution.validate(config, candidates),
        })
    }

    /// Executes a funnel that [`Run::register_funnel`] returned.
    pub fn execute_funnel(self, config: &FunnelConfig) -> Result<FunnelResult> {
        let run = self.run;
        let results = self.execute_and_save(|execution| {
            execution.results.separate_funnel = Some(execution.run_funnel(config)?);
            execution.explain_best_program()
        })?;
        run.save_unfinished_funnel(None)?;
        Ok(results.separate_funnel.expect("the funnel has finished"))
    }

    /// Saves the results that `execute` has added, also if it fails.
    fn execute_and_save(
        mut self,
        execute: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<RunResults> {
        self.record_environment()?;
        let execution_result = execute(&mut self);
        for failure in self.runner.list_failures() {
            failure.merge_into(&mut self.results.failures);
        }
        execution_result.and(self.run.save_results(&self.results))?;
        Ok(self.results)
    }

    fn record_environment(&self) -> Result<()> {
        let current = Environment::get_current();
        if let Some(previous) = record_environment(self.run.get_database(), current.clone())?
            && self.run.plan.get_first_suite().get_backend() == Backend::Native
        {
            self.runner.progress.show_message(&format!(
                "The run was scored with {previous}, and continues with {current}. The scores that are \
                 still compared are computed again."
            ));
        }
        Ok(())
    }

    fn prepare_tasks(&self, suite: &Suite) -> Result<Vec<Arc<Task>>> {
        let tasks = prepare_suite(suite, self.datasets)?;
        self.run.record_suite(suite, &tasks)?;
        Ok(tasks)
    }

    /// Compares the best program with its start, unless that has been done. An evaluator's trials are
    /// too expensive for measuring each change.
    fn explain_best_program(&mut self) -> Result<()> {
        let best = self.results.get_best_program();
        let explained_hash = self
            .results
            .from_start
            .as_ref()
            .map(|difference| &difference.hash);
        let Some(best) = best.filter(|best| Some(&best.hash) != explained_hash) else {
            return Ok(());
        };
        let program = parse_source(&best.source, "the run's best program")?;
        let starts = self.run.get_database().read_starts()?;
        let config = &self.run.get_pipeline_config()?.search;
        let Some(start) = find_closest_start(&program, &starts) else {
            return Ok(());
        };
        self.results.from_start = Some(match config.get_native_suite() {
            Some(suite) => {
                let seed_count = config.fresh_seed_count.min(MAX_CHANGE_SEED_COUNT);
                let tasks = self.prepare_tasks(suite)?;
                ablate_changes(
                    start,
                    &program,
                    &tasks,
                    config.evolution.seed,
                    seed_count,
                    &self.runner,
                )?
                .0
            }
            None => StartDifference::new(start, &program),
        });
        Ok(())
    }

    /// Ends a plan whose last stage is the search. On an error the search result is discarded,
    /// because the run would otherwise count as finished.
    fn explain_search_result(&mut self) -> Result<()> {
        self.explain_best_program()
            .inspect_err(|_| self.results.search = None)
    }

    fn finish_search(
        &mut self,
        config: &PipelineConfig,
        after_search: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.run.is_search_finished(&self.results)? {
            let database = self.run.get_database();
            if let Some(program_count) = self.run.find_superseded_program_count(&self.results)? {
                database.write_document(
                    &format!("results at {program_count} programs"),
                    &self.results,
                )?;
            }
            let tasks = self.prepare_tasks(&config.search.suite)?;
            // The results of later stages were about a shorter search.
            self.results = RunResults {
                search: Some(run_search(
                    &config.search,
                    &tasks,
                    database,
                    &self.runner,
                    self.proposer,
                )?),
                failures: self.results.failures.clone(),
                ..RunResults::default()
            };
            if matches!(self.run.plan, Plan::Search(_)) {
                self.explain_search_result()?;
            }
            self.run.save_results(&self.results)?;
        }
        after_search()
    }

    fn finish_later_stages(
        &mut self,
        mut config: PipelineConfig,
        mut deadline: Option<Deadline>,
    ) -> Result<()> {
        let (run, datasets) = (self.run, self.datasets);
        let mut fit_stage = |stage, program: &Program| {
            if let Some(deadline) = &mut deadline {
                deadline.fit_stage(stage, &mut config, program, run, datasets)?;
            }
            Result::Ok(config.clone())
        };
        let create_error = || Error::Failure("the run's plan lacks a stage".into());
        if self.results.funnel.is_none() {
            let funnel = fit_stage(LaterStage::Funnel, &run.read_best_program()?)?.funnel;
            self.results.funnel = Some(self.run_funnel(&funnel.ok_or_else(create_error)?)?);
            run.save_results(&self.results)?;
        }
        if self.results.best.is_none() {
            let program = self.select_funnel_result()?;
            let config = fit_stage(LaterStage::Simplification, &program)?;
            let simplify = config.simplify.ok_or_else(create_error)?;
            self.simplify_winner(program, &simplify, &config.search.suite)?;
            run.save_results(&self.results)?;
        }
        self.explain_best_program()?;
        run.save_results(&self.results)?;
        let source = &self
            .results
            .get_best_program()
            .expect("there is a winner")
            .source;
        let validation = fit_stage(LaterStage::Validation, &run.read_best_program()?)?.validation;
        let winner = ValidationProgram {
            name: "best".into(),
            source: source.clone(),
            start_source: run
                .plan
                .find_start_program(&self.results)
                .map(|start| start.to_string()),
        };
        self.validate(&validation.ok_or_else(create_error)?, &[winner])
    }

    fn run_funnel(&self, config: &FunnelConfig) -> Result<FunnelResult> {
        let search_config = &self.run.get_pipeline_config()?.search;
        let scores = self.results.search.as_ref().map(|search| &search.scores);
        // Saturated tasks have not ranked the other programs.
        let is_saturated = scores.is_some_and(|scores| scores.is_saturated);
        let candidate_count = if is_saturated {
            1
        } else {
            config.stages[0].max_candidate_count
        };
        let mut candidates = select_funnel_candidates(
            self.run.get_database(),
            scores
                .map(|scores| self.describe_search_best(&scores.best))
                .transpose()?,
            candidate_count,
            search_config.evolution.length_penalty,
        )?;
        let starts = self.run.get_database().read_starts()?;
        for candidate in &mut candidates {
            candidate.program = inherit_annotations(&candidate.program, &starts);
        }
        let given_threshold = config.parse_threshold()?;
        let threshold_name = match &given_threshold {
            Some(threshold) => find_builtin_name(threshold)
                .unwrap_or("the given threshold program")
                .into(),
            None => match self
                .run
                .plan
                .find_start_program(&self.results)
                .as_ref()
                .and_then(find_builtin_name)
            {
                Some(name) => format!("{name}, the search's start"),
                None => "the search's start".into(),
            },
        };
        let threshold = match (given_threshold, scores) {
            (Some(threshold), _) => threshold,
            (None, Some(scores)) => parse_source(&scores.start.source, "the start program")?,
            (None, None) => select_start_programs(search_config)?.remove(0),
        };
        let stage_tasks: Vec<_> = config
            .stages
            .iter()
            .map(|stage| self.prepare_tasks(&stage.suite))
            .collect::<Result<_>>()?;
        let proxy_tasks = prepare_optional_suite(search_config.get_native_suite(), self.datasets)?;
        let context = FunnelContext {
            stage_tasks: &stage_tasks,
            proxy_tasks: &proxy_tasks,
            proxy_trial_count: search_config.tuning_trial_count,
            scope: search_config.select_tuning_scope()?,
            seed: search_config.evolution.seed,
            runner: &self.runner,
        };
        Ok(FunnelResult {
            threshold_name: Some(threshold_name),
            ..run_funnel(config, &context, candidates, &threshold)?
        })
    }

    /// The best program of a merge has no row if it is the output of a later stage of its run.
    fn describe_search_best(&self, best: &ScoredProgram) -> Result<StoredProgram> {
        if let Some(stored) = self
            .run
            .get_database()
            .find_by_hash_prefix(&best.hash)?
            .pop()
        {
            return Ok(stored);
        }
        let program = parse_source(&best.source, "the search's best program")?;
        Ok(StoredProgram {
            hash: best.hash.clone(),
            cost: estimate_cost(&Graph::new(&program)).into(),
            program,
            fitness: best.fitness,
            island_index: 0,
            proposal_index: 0,
        })
    }

    /// Returns the funnel's best program, or else its nearest miss, or else the search's result.
    fn select_funnel_result(&self) -> Result<Program> {
        let funnel = self
            .results
            .funnel
            .as_ref()
            .expect("the funnel has finished");
        let selected = (funnel.best.as_ref().or(funnel.nearest_miss.as_ref()))
            .or(self.results.get_best_program())
            .expect("the search has finished");
        parse_source(&selected.source, "the funnel's best program")
    }

    fn simplify_winner(
        &mut self,
        mut program: Program,
        config: &SimplifyConfig,
        proxy_suite: &Suite,
    ) -> Result<()> {
        let search = self
            .results
            .search
            .as_ref()
            .expect("the search has finished");
        let proxy_tasks = self.prepare_tasks(proxy_suite)?;
        let confirmation_tasks = self.prepare_tasks(&config.confirmation_suite)?;
        let seed = self.run.plan.get_seed();
        // A program that diverges on the proxy tasks goes to validation unchanged.
        let mut result = None;
        if !config.is_skipped() {
            result = run_simplification(
                config,
                &program,
                &proxy_tasks,
                &confirmation_tasks,
                seed,
                &self.runner,
            )?;
        }
        if let Some(result) = &result {
            let passed = result
                .confirmations
                .iter()
                .find(|confirmation| confirmation.has_passed);
            program = parse_source(
                passed.map_or(&result.source, |passed| &passed.source),
                "the simplified program",
            )?;
        }
        let evaluation =
            self.runner
                .evaluate_program(&program, &proxy_tasks, &search.scores.fresh_seeds)?;
        self.results.best = Some(Winner {
            scored: ScoredProgram::new(&program, &evaluation),
            has_survived_funnel: self
                .results
                .funnel
                .iter()
                .any(|funnel| funnel.best.is_some()),
        });
        self.results.simplify = result;
        Ok(())
    }

    fn validate(
        &mut self,
        config: &ValidationConfig,
        candidates: &[ValidationProgram],
    ) -> Result<()> {
        let tasks = self.prepare_tasks(&config.suite)?;
        let proxy_tasks = config
            .proxy_suite
            .as_ref()
            .map_or(Ok(Vec::new()), |suite| self.prepare_tasks(suite))?;
        self.results.validation = Some(run_validation(
            config,
            candidates,
            &proxy_tasks,
            &tasks,
            self.run.plan.get_seed(),
            &self.runner,
        )?);
        Ok(())
    }
}
