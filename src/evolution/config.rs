//! The parameters of evolution.

use crate::error::{Error, Result, check_range};
use dsl::{EVALUATION_WEIGHTS, Func, MAX_STATE_COUNT, SearchSpace};
use proxy_tasks::error::format_option;
use proxy_tasks::require;
use serde::{Deserialize, Serialize};

const MAX_ISLAND_COUNT: usize = 4096;
const MAX_MEMBER_COUNT: usize = 1_000_000;

/// How children are made.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// All mutations.
    Evolution,
    /// Only mutations of constants.
    Constants,
    /// All mutations except insertion.
    Shrink,
    /// Random programs, without a parent.
    Random,
}

/// Everything that determines an evolution, apart from its tasks and its start program.
///
/// Error messages use the keys of a configuration file.
#[derive(Clone, Debug, PartialEq)]
pub struct EvolutionConfig {
    /// Determines the mutations and the training seeds.
    pub seed: u64,
    /// How children are made.
    pub method: Method,
    /// The fraction of mutations that target live lines. The others may change any line.
    pub targeted_fraction: f64,
    /// Whether a targeted mutation may do more than wrap, bypass or change a constant.
    pub allows_compound_mutations: bool,
    /// With compound mutations, the fraction of targeted ones that graft a block of a known optimizer.
    pub graft_fraction: f64,
    /// Likewise, the fraction that take a line from a second parent.
    pub crossover_fraction: f64,
    /// The number of separate populations.
    pub island_count: usize,
    /// The number of members of each island.
    pub population_size: usize,
    /// The number of random members from which the best becomes a parent.
    pub tournament_size: usize,
    /// The maximum number of jobs that are submitted before the oldest result is applied.
    pub max_pending_job_count: usize,
    /// An island restarts from its best program after this many insertions without a gain.
    pub stagnation_limit: u64,
    /// The number of children that each island trains in the first round. With `None` there are no
    /// rounds, and all children train on one seed.
    pub first_round_size: Option<u64>,
    /// Whether children are screened on recorded gradients before they train.
    pub screens_children: bool,
    /// Whether screening also scales a mutation so that the update keeps its norm.
    pub rescales_children: bool,
    /// The log loss by which a child may trail its parent before its last task. With `None`, every
    /// new program trains on all tasks, and joins the population even if it diverges.
    pub race_margin: Option<f64>,
    /// The fitness added for each live statement, in selection only.
    pub length_penalty: f64,
    /// The fitness added, when a round ends, for each factor of e by which a program's steps on
    /// the reference model differ from those on a proxy.
    pub size_penalty: f64,
    /// Whether the best programs of a round also train on wider and longer versions of the tasks.
    pub uses_larger_tasks: bool,
    /// The number of calls whose removal from a round's best program is tried.
    pub pruning_trial_count: usize,
    /// The number of trials for retuning the constants of a round's best program.
    pub retuning_trial_count: usize,
    /// The functions, or sets of them, that mutation may insert.
    pub functions: Vec<String>,
    /// The functions, or sets of them, that it may not insert.
    pub excluded_functions: Vec<String>,
    /// The maximum number of live state tensors.
    pub max_state_count: usize,
    /// The maximum bytes of state for each parameter of the reference model.
    pub max_state_bytes: Option<f64>,
    /// The maximum cost of an update, relative to AdamW's.
    pub max_cost: f32,
    /// The maximum number of lines of a genome, including dead lines and named constants.
    pub max_line_count: usize,
}

impl Default for EvolutionConfig {
    fn default() -> Self {
        EvolutionConfig {
            seed: 0,
            method: Method::Evolution,
            targeted_fraction: 0.9,
            allows_compound_mutations: true,
            graft_fraction: 0.0,
            crossover_fraction: 0.0,
            island_count: 1,
            population_size: 1000,
            tournament_size: 2,
            max_pending_job_count: 2048,
            stagnation_limit: 20_000,
            first_round_size: Some(200),
            screens_children: true,
            rescales_children: true,
            race_margin: Some(0.02),
            length_penalty: 0.0005,
            size_penalty: 0.001,
            uses_larger_tasks: true,
            pruning_trial_count: 8,
            retuning_trial_count: 14,
            functions: vec!["extended".into()],
            excluded_functions: Vec::new(),
            max_state_count: MAX_STATE_COUNT,
            max_state_bytes: None,
            max_cost: 150.0,
            max_line_count: 100,
        }
    }
}

fn resolve_functions(names: &[String]) -> Result<Vec<Func>> {
    SearchSpace::resolve_function_names(names).map_err(Error::invalid_input)
}

fn has_evaluation_weights(names: &[String]) -> bool {
    names.iter().any(|name| name.trim() == EVALUATION_WEIGHTS)
}

impl EvolutionConfig {
    /// Checks that every value is in its range.
    pub fn check(&self) -> Result<()> {
        check_range("islands", self.island_count, 1..=MAX_ISLAND_COUNT)?;
        check_range(
            "population",
            self.population_size,
            1..=MAX_MEMBER_COUNT / self.island_count,
        )?;
        check_range(
            "tournament",
            self.tournament_size,
            1..=self.population_size.min(1000),
        )?;
        check_range("window", self.max_pending_job_count, 1..=100_000)?;
        check_range("max_state", self.max_state_count, 0..=MAX_STATE_COUNT)?;
        if let Some(limit) = self.max_state_bytes {
            require!(
                limit.is_finite() && limit >= 0.0,
                "max_memory is {limit}; use a finite number of bytes for each parameter, 0 or more (AdamW has 8)"
            );
        }
        check_range("max_lines", self.max_line_count, 1..=500)?;
        check_range("round", self.first_round_size.unwrap_or(1), 1..=100_000_000)?;
        check_range("pruning_trials", self.pruning_trial_count, 0..=1000)?;
        check_range("retuning_trials", self.retuning_trial_count, 0..=10_000)?;
        check_range("aimed_share", self.targeted_fraction, 0.0..=1.0)?;
        check_range("graft_share", self.graft_fraction, 0.0..=1.0)?;
        check_range("crossover_share", self.crossover_fraction, 0.0..=1.0)?;
        require!(
            self.graft_fraction + self.crossover_fraction <= 1.0,
            "graft_share is {} and crossover_share is {}; their sum must be at most 1",
            self.graft_fraction,
            self.crossover_fraction
        );
        require!(self.stagnation_limit > 0, "patience is 0; use 1 or more");
        for (key, value) in [
            ("race_margin", self.race_margin.unwrap_or(0.0)),
            ("length_penalty", self.length_penalty),
            ("size_penalty", self.size_penalty),
        ] {
            require!(
                value.is_finite() && value >= 0.0,
                "{key} is {value}; use a finite number of 0 or more"
            );
        }
        require!(
            self.max_cost.is_finite() && self.max_cost > 0.0,
            "max_cost is {}; use a finite number greater than 0 (AdamW's cost is 1)",
            self.max_cost
        );
        self.build_space().map(drop)
    }

    /// Returns the functions that `excluded_functions` names.
    pub fn list_excluded_functions(&self) -> Result<Vec<Func>> {
        resolve_functions(&self.excluded_functions)
    }

    /// Replaces the names of sets by the functions that they have now, so that a stored
    /// configuration keeps its meaning when the language grows.
    pub fn expand_function_sets(&mut self) -> Result<()> {
        for names in [&mut self.functions, &mut self.excluded_functions] {
            let keeps_evaluation_weights = has_evaluation_weights(names);
            let function_names = resolve_functions(names)?
                .into_iter()
                .map(|function| function.name);
            *names = function_names
                .chain(keeps_evaluation_weights.then_some(EVALUATION_WEIGHTS))
                .map(String::from)
                .collect();
        }
        Ok(())
    }

    /// Returns the space of programs that mutation may build, on any tasks.
    pub fn build_space(&self) -> Result<SearchSpace> {
        let mut functions = resolve_functions(&self.functions)?;
        let excluded_functions = self.list_excluded_functions()?;
        functions.retain(|function| !excluded_functions.contains(function));
        require!(
            !functions.is_empty(),
            "no function is left to insert; check {} and {}",
            format_option("functions"),
            format_option("without")
        );
        Ok(SearchSpace {
            functions,
            allows_evaluation_weights: has_evaluation_weights(&self.functions)
                && !has_evaluation_weights(&self.excluded_functions),
            max_state_count: self.max_state_count,
            max_state_bytes: self.max_state_bytes,
            max_cost: self.max_cost,
            max_statement_count: self.max_line_count,
            ..SearchSpace::create_unlimited()
        })
    }
}
