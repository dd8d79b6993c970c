//! The configuration of a search. The number of threads is not part of it.

use crate::error::{Result, check_range};
use crate::evolution::{EvolutionConfig, Method};
use crate::program_text::get_builtin;
use crate::tuning::TuningScope;
use dsl::transform::TrainingOption;
use dsl::{Graph, Program, SearchSpace};
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite};
use serde::{Deserialize, Serialize};

const MAX_START_COUNT: usize = 64;
/// The proxy suite that predicts larger tasks best. It costs about twice as much as `default`.
const STANDARD_SUITE: &str = "standard";
/// The starts of a search on that suite, if its space has them all.
const STANDARD_STARTS: [&str; 2] = ["muon", "forged2"];
/// With a smaller budget, the tunings before and after the evolution would take most of the time
/// on that suite.
const MIN_STANDARD_SECONDS: f64 = 600.0;
const MIN_STANDARD_PROGRAM_COUNT: u64 = 10_000;

/// Whether `suite` has the tasks of the built-in suite `standard`, whatever its name.
pub fn is_standard_suite(suite: &Suite) -> bool {
    suite.tasks == Suite::get_builtin(STANDARD_SUITE).tasks
}

/// A named set of search settings.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    /// Changes nothing.
    Default,
    /// The method of Chen et al. (2023): its functions, its start, and no racing or screening.
    Paper,
    /// That paper's baseline of random programs.
    Random,
    /// That paper's baseline that mutates only constants.
    Constants,
}

/// The limits of a search. It ends at the first that it reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// The number of proposed children.
    #[serde(rename = "programs")]
    pub program_count: Option<u64>,
    /// The estimated training, in units of 10^12 operations.
    #[serde(rename = "work")]
    pub teraflop_count: Option<f64>,
    /// The wall-clock time.
    pub seconds: Option<f64>,
}

impl Budget {
    /// Returns a budget that limits only the number of programs.
    pub fn from_program_count(program_count: u64) -> Budget {
        Budget {
            program_count: Some(program_count),
            ..Budget::default()
        }
    }

    /// Whether it is large enough for the suite `standard`.
    pub fn suits_standard_suite(&self) -> bool {
        let default = SearchConfig::default().budget;
        self.seconds
            .is_none_or(|limit| limit >= MIN_STANDARD_SECONDS)
            && (self.program_count).is_none_or(|limit| limit >= MIN_STANDARD_PROGRAM_COUNT)
            && (self.teraflop_count).is_none_or(|limit| Some(limit) >= default.teraflop_count)
    }

    fn check(&self) -> Result<()> {
        require!(
            *self != Budget::default(),
            "the budget has no limit; give it `programs`, `work` or `seconds`"
        );
        for (key, limit) in [
            ("programs", self.program_count.map(|count| count as f64)),
            ("work", self.teraflop_count),
            ("seconds", self.seconds),
        ] {
            if let Some(limit) = limit {
                require!(
                    limit.is_finite() && limit > 0.0,
                    "`budget.{key}` must be finite and greater than 0, got {limit}"
                );
            }
        }
        Ok(())
    }
}

/// The value of the key `start`. Each program is its source or a built-in's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "`start` must be a built-in's name, a program's source, or a list of those"
)]
pub enum StartPrograms {
    /// The start of every island.
    One(String),
    /// The islands are divided among these.
    Several(Vec<String>),
}

impl StartPrograms {
    /// Returns `None` if there are no `sources`.
    pub fn new(mut sources: Vec<String>) -> Option<StartPrograms> {
        match sources.len() {
            0 | 1 => sources.pop().map(StartPrograms::One),
            _ => Some(StartPrograms::Several(sources)),
        }
    }

    /// Returns the programs.
    pub fn as_slice(&self) -> &[String] {
        match self {
            StartPrograms::One(source) => std::slice::from_ref(source),
            StartPrograms::Several(sources) => sources,
        }
    }
}

/// Everything that determines the result of a search.
#[derive(Clone, Debug, PartialEq)]
pub struct SearchConfig {
    /// The parameters of evolution, including the seed.
    pub evolution: EvolutionConfig,
    /// When evolution ends.
    pub budget: Budget,
    /// The programs to start from. By default, the best built-in in the space.
    pub start: Option<StartPrograms>,
    /// Whether the start program is tuned to the tasks first.
    pub tunes_start: bool,
    /// The number of trials for tuning the start program and AdamW.
    pub tuning_trial_count: usize,
    /// The number of seeds of each of those trials.
    pub tuning_seed_count: usize,
    /// The number of seeds that the reported scores come from.
    pub fresh_seed_count: usize,
    /// The number of children between two requests to a proposer, if the search has one.
    pub proposer_interval: Option<u64>,
    /// The proxy tasks.
    pub suite: Suite,
}

impl Default for SearchConfig {
    fn default() -> Self {
        SearchConfig {
            evolution: EvolutionConfig::default(),
            budget: Budget {
                program_count: Some(300_000),
                teraflop_count: Some(14.0),
                seconds: None,
            },
            start: None,
            tunes_start: true,
            tuning_trial_count: 48,
            tuning_seed_count: 2,
            fresh_seed_count: 16,
            proposer_interval: None,
            suite: Suite::get_builtin("default"),
        }
    }
}

impl SearchConfig {
    /// Returns the suite, unless it needs PyTorch or an evaluator, which later commands may not have.
    pub fn get_native_suite(&self) -> Option<&Suite> {
        (self.suite.get_backend() == Backend::Native).then_some(&self.suite)
    }

    /// Returns the defaults for `backend`. All but the native one's are far smaller, because a
    /// trial may take minutes.
    pub fn for_backend(backend: Backend) -> SearchConfig {
        let mut config = SearchConfig::default();
        if backend != Backend::Native {
            config.budget = Budget::from_program_count(300);
            config.evolution.max_pending_job_count = 8;
            config.evolution.first_round_size = Some(50);
            config.evolution.size_penalty = 0.0;
            config.evolution.pruning_trial_count = 0;
            config.evolution.retuning_trial_count = 0;
            config.tuning_trial_count = 12;
            config.tuning_seed_count = 1;
            config.fresh_seed_count = 4;
        }
        config
    }

    /// Returns the defaults for the suite `standard`.
    pub fn for_standard_suite() -> SearchConfig {
        let mut config = SearchConfig {
            suite: Suite::get_builtin(STANDARD_SUITE),
            fresh_seed_count: 8,
            ..SearchConfig::default()
        };
        config.budget.teraflop_count = Some(20.0);
        config.evolution.graft_fraction = 0.15;
        config.evolution.crossover_fraction = 0.1;
        config
    }

    /// Selects the starts of the suite `standard`, gives every start an island, and replaces the
    /// names of sets of functions by their members.
    pub fn resolve_defaults(&mut self) -> Result<()> {
        if self.start.is_none() && is_standard_suite(&self.suite) {
            let space = self.evolution.build_space()?;
            let is_in_space = |program: Program| {
                space.contains_functions_of(&program)
                    && space.is_within_limits(&Graph::new(&program))
                    && SearchSpace::count_lines(&program) <= space.max_statement_count
            };
            if STANDARD_STARTS
                .map(get_builtin)
                .into_iter()
                .all(is_in_space)
            {
                self.start = StartPrograms::new(STANDARD_STARTS.map(String::from).into());
            }
        }
        self.evolution.island_count = self.evolution.island_count.max(self.count_starts());
        self.evolution.expand_function_sets()
    }

    /// Gives a search with a proposer its default interval, and checks that any other has none.
    pub fn resolve_proposer(&mut self, has_proposer: bool) -> Result<()> {
        let default_interval = if self.get_native_suite().is_some() {
            50
        } else {
            10
        };
        if has_proposer {
            self.proposer_interval.get_or_insert(default_interval);
        }
        self.check_proposer(has_proposer)
    }

    /// Checks that there is a proposer if and only if the search asks one.
    pub fn check_proposer(&self, has_proposer: bool) -> Result<()> {
        require!(
            has_proposer || self.proposer_interval.is_none(),
            "this search asks a proposer, as its setting `proposer_interval` says; call it from Python with `proposer=`"
        );
        require!(
            !has_proposer || self.proposer_interval.is_some(),
            "this search was started without a proposer; omit `proposer=`, or start a new search from this run"
        );
        Ok(())
    }

    /// Returns the number of start programs.
    pub fn count_starts(&self) -> usize {
        self.start
            .as_ref()
            .map_or(1, |start| start.as_slice().len())
    }

    /// Sets the limits that `preset` has unless a configuration file, applied later, gives others.
    pub fn apply_preset_defaults(&mut self, preset: Preset) {
        if !matches!(preset, Preset::Default) {
            self.evolution.max_cost = 45.0;
            self.evolution.max_line_count = 60;
        }
    }

    /// Sets the values that `preset` defines.
    pub fn apply_preset(&mut self, preset: Preset) {
        let evolution = &mut self.evolution;
        evolution.method = match preset {
            Preset::Default => return,
            Preset::Paper => Method::Evolution,
            Preset::Random => Method::Random,
            Preset::Constants => Method::Constants,
        };
        evolution.functions = vec!["paper".into()];
        evolution.max_state_count = evolution.max_state_count.min(2);
        evolution.island_count = 1;
        evolution.race_margin = None;
        evolution.length_penalty = 0.0;
        evolution.targeted_fraction = 0.0;
        evolution.first_round_size = None;
        evolution.screens_children = false;
        evolution.max_pending_job_count = evolution.max_pending_job_count.min(128);
        self.tunes_start = false;
    }

    /// Returns the scope in which the search's programs are tuned when they are compared. The
    /// options become lines of a program, so the search must allow their functions and not limit its cost.
    pub fn select_tuning_scope(&self) -> Result<TuningScope> {
        let functions = self.evolution.build_space()?.functions;
        let default = EvolutionConfig::default();
        let allows_options = TrainingOption::FUNCTIONS
            .iter()
            .all(|function| functions.contains(function));
        Ok(
            if allows_options && self.evolution.max_cost >= default.max_cost {
                TuningScope::Full
            } else {
                TuningScope::Constants
            },
        )
    }

    /// Checks that every value is in its range, and that the suite is not held out.
    pub fn check(&self) -> Result<()> {
        self.evolution.check()?;
        self.budget.check()?;
        check_range(
            "the number of start programs",
            self.count_starts(),
            1..=MAX_START_COUNT,
        )?;
        check_range("tuning_trials", self.tuning_trial_count, 1..=10_000)?;
        check_range(
            "proposer_interval",
            self.proposer_interval.unwrap_or(1),
            1..=100_000_000,
        )?;
        check_range("tuning_seeds", self.tuning_seed_count, 1..=1000)?;
        check_range("fresh_seeds", self.fresh_seed_count, 2..=10_000)?;
        Ok(self.suite.check_selectable()?)
    }
}
