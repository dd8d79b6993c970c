//! The ask/tell interface of the tuner.

use super::coroutine::{Coroutine, CoroutineState};
use super::hyperparameters::Hyperparameters;
use super::problem::{TuningProblem, TuningResult};
use super::procedure::run_tuning;
use super::trials::TrialRequest;
use crate::statistics::Rank;

/// A deterministic search for the best hyperparameters at one horizon.
pub struct Tuner {
    search: Coroutine<TrialRequest, Vec<Rank>, TuningResult>,
    state: CoroutineState<TrialRequest, TuningResult>,
}

impl Tuner {
    /// Starts tuning.
    pub fn new(problem: TuningProblem) -> Tuner {
        let mut search = Coroutine::new(|channel| run_tuning(problem, channel));
        let state = search.resume(None);
        Tuner { search, state }
    }

    /// Returns the points to evaluate next, which are independent. Empty once tuning has finished.
    pub fn ask(&self) -> &[Hyperparameters] {
        match &self.state {
            CoroutineState::Suspended(request) => &request.points,
            CoroutineState::Finished(_) => &[],
        }
    }

    /// Returns points that [`Tuner::ask`] may return later, the most likely first.
    pub fn get_likely_points(&self) -> &[Hyperparameters] {
        match &self.state {
            CoroutineState::Suspended(request) => &request.likely_points,
            CoroutineState::Finished(_) => &[],
        }
    }

    /// Records the rank of each point that [`Tuner::ask`] returned, in the same order.
    pub fn tell(&mut self, ranks: Vec<Rank>) {
        assert_eq!(
            ranks.len(),
            self.ask().len(),
            "there is one rank for each point"
        );
        if !ranks.is_empty() {
            self.state = self.search.resume(Some(ranks));
        }
    }

    /// Returns the result, or `None` if tuning has not finished.
    pub fn into_result(self) -> Option<TuningResult> {
        match self.state {
            CoroutineState::Suspended(_) => None,
            CoroutineState::Finished(result) => Some(result),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program_text::get_builtin;
    use crate::tuning::{TaskCapabilities, TuningScope, TuningStart};
    use dsl::transform::TrainingOption;
    use dsl::{STEP_SIZE, TensorRole, WEIGHT_DECAY};
    use proxy_tasks::rng::create_rng;
    use rand::RngExt;

    fn get_constant(point: &Hyperparameters, name: &str) -> f64 {
        point.program.find_constant(name).unwrap().value.into()
    }

    fn compute_log_distance(point: &Hyperparameters, name: &str, optimum: f64) -> f64 {
        (get_constant(point, name) / optimum).ln().abs()
    }

    fn create_problem(scope: TuningScope, trial_count: usize) -> TuningProblem {
        TuningProblem {
            start: TuningStart::from(&get_builtin("adamw")),
            scope,
            trial_count,
            untrained_fitness: Some(10.0),
            mean_step_count: 100.0,
            capabilities: TaskCapabilities {
                follows_schedule: true,
                roles: TensorRole::ALL.into(),
            },
            seed: 0,
        }
    }

    /// Minimizes `objective`, where `None` is a divergence, from AdamW's defaults.
    fn minimize_objective(
        scope: TuningScope,
        trial_count: usize,
        objective: impl Fn(&Hyperparameters) -> Option<f64>,
    ) -> TuningResult {
        solve_problem(create_problem(scope, trial_count), objective)
    }

    fn solve_problem(
        problem: TuningProblem,
        mut objective: impl FnMut(&Hyperparameters) -> Option<f64>,
    ) -> TuningResult {
        let mut tuner = Tuner::new(problem);
        while !tuner.ask().is_empty() {
            let compute_rank = |point| {
                let fitness = objective(point);
                Rank {
                    divergence_count: usize::from(fitness.is_none()),
                    mean_log_loss: fitness.unwrap_or(f64::MAX),
                }
            };
            tuner.tell(tuner.ask().iter().map(compute_rank).collect());
        }
        tuner.into_result().unwrap()
    }

    #[test]
    fn tuner_finds_the_minimum_of_a_quadratic_in_log_space() {
        let optima = [
            (STEP_SIZE, 0.02),
            (WEIGHT_DECAY, 0.3),
            ("rate1", 0.03),
            ("rate2", 0.01),
        ];
        let result = minimize_objective(TuningScope::Constants, 80, |point| {
            let distances =
                optima.map(|(name, optimum)| compute_log_distance(point, name, optimum));
            Some(
                distances
                    .iter()
                    .map(|distance| 0.1 * distance * distance)
                    .sum(),
            )
        });
        for (name, optimum) in optima {
            assert!(
                compute_log_distance(&result.best, name, optimum) < 0.15,
                "{name}: {result:?}"
            );
        }
    }

    #[test]
    fn tuner_crosses_plateaus_and_divergence_to_a_distant_step_size() {
        for optimum in [1e-9, 30.0] {
            let result = minimize_objective(TuningScope::StepSize, 30, |point| {
                let distance = compute_log_distance(point, STEP_SIZE, optimum);
                (get_constant(point, STEP_SIZE) < 100.0 * optimum)
                    .then(|| distance.powi(2).min(10.0))
            });
            assert!(
                compute_log_distance(&result.best, STEP_SIZE, optimum) < 0.1,
                "{result:?}"
            );
        }
    }

    #[test]
    fn tuner_uses_exactly_its_trial_count_and_repeats_no_point() {
        for trial_count in [1, 2, 7, 25] {
            let result = minimize_objective(TuningScope::Constants, trial_count, |point| {
                Some(compute_log_distance(point, STEP_SIZE, 0.02))
            });
            let points: std::collections::HashSet<_> =
                result.trials.iter().map(|trial| &trial.constants).collect();
            assert_eq!([result.trials.len(), points.len()], [trial_count; 2]);
        }
    }

    #[test]
    fn likely_points_include_the_later_points_of_a_scan() {
        let format_point = |point: &Hyperparameters| dsl::syntax::format_code(&point.program);
        let mut tuner = Tuner::new(create_problem(TuningScope::StepSize, 10));
        let mut likely_sources = Vec::new();
        let mut predicted_count = 0;
        while !tuner.ask().is_empty() {
            let sources = tuner.ask().iter().map(format_point);
            predicted_count += sources
                .filter(|source| likely_sources.contains(source))
                .count();
            likely_sources.extend(tuner.get_likely_points().iter().map(format_point));
            let points = tuner.ask().to_vec();
            tuner.tell(
                points
                    .iter()
                    .map(|point| Rank {
                        divergence_count: 0,
                        mean_log_loss: compute_log_distance(point, STEP_SIZE, 3.0),
                    })
                    .collect(),
            );
        }
        assert_eq!(predicted_count, 7);
    }

    #[test]
    fn scope_limits_what_changes() {
        let tune = |scope| {
            let best = minimize_objective(scope, 60, |point| {
                let distances = [(STEP_SIZE, 0.02), (WEIGHT_DECAY, 0.3), ("rate1", 0.02)]
                    .map(|(name, optimum)| compute_log_distance(point, name, optimum).powi(2));
                let power = TrainingOption::SchedulePower.get_value(&point.program);
                Some(distances.iter().sum::<f64>() + 10.0 * f64::from(power - 0.5).powi(2))
            })
            .best;
            let start = Hyperparameters::from(&get_builtin("adamw"));
            let is_changed = |name| get_constant(&best, name) != get_constant(&start, name);
            [
                is_changed(STEP_SIZE),
                is_changed(WEIGHT_DECAY),
                is_changed("rate1"),
                best.program.call_count() > start.program.call_count(),
            ]
        };
        assert_eq!(tune(TuningScope::StepSize), [true, false, false, false]);
        assert_eq!(tune(TuningScope::Rates), [true, true, false, false]);
        assert_eq!(tune(TuningScope::Constants), [true, true, true, false]);
        assert_eq!(tune(TuningScope::Full), [true; 4]);
    }

    /// The log loss above the minimum. Each option has an optimum far from its neutral value.
    fn compute_regret(point: &Hyperparameters, step_count: f64) -> f64 {
        let get_option = |option: TrainingOption| f64::from(option.get_value(&point.program));
        let step_size = get_constant(point, STEP_SIZE);
        let shrinkage = step_size * get_constant(point, WEIGHT_DECAY) * step_count / 2.0;
        let get_step_size = |role| step_size * get_option(TrainingOption::StepFactor(role));
        let ratios = [
            step_size / 0.01,
            get_step_size(TensorRole::Embedding) / 0.05,
            get_step_size(TensorRole::Output) / 0.002,
            (shrinkage + 0.05) / 0.5,
            get_constant(point, "rate1") / 0.3,
            (get_option(TrainingOption::SchedulePower) / 0.6).powi(2),
            (get_option(TrainingOption::WarmupSteps) / step_count + 0.05) / 0.2,
        ];
        ratios.iter().map(|ratio| 0.02 * ratio.ln().powi(2)).sum()
    }

    #[test]
    fn horizons_together_find_the_options_despite_noise() {
        let tune = |seed: u64, step_counts: &[f64]| {
            let mut rng = create_rng("noise", &[seed]);
            let mut start = TuningStart::from(&get_builtin("adamw"));
            let mut regret = f64::NAN;
            for &step_count in step_counts {
                let problem = TuningProblem {
                    start,
                    seed,
                    mean_step_count: step_count,
                    ..create_problem(TuningScope::Full, 16)
                };
                let result = solve_problem(problem, |point| {
                    Some(compute_regret(point, step_count) + rng.random_range(-0.02..0.02))
                });
                assert_eq!(result.trials.len(), 16);
                regret = compute_regret(&result.best, step_count);
                start = result.create_continuation();
            }
            regret
        };
        let compute_mean_regret =
            |step_counts| (0..6).map(|seed| tune(seed, step_counts)).sum::<f64>() / 6.0;
        let single_horizon_regret = compute_mean_regret(&[1600.0]);
        let multi_horizon_regret = compute_mean_regret(&[100.0, 200.0, 400.0, 800.0, 1600.0]);
        assert!(
            single_horizon_regret > 0.1 && multi_horizon_regret < 0.03,
            "{single_horizon_regret} {multi_horizon_regret}"
        );
    }

    #[test]
    fn mutated_programs_with_extreme_constants_can_be_tuned() {
        let mutator = dsl::Mutator {
            space: dsl::SearchSpace::create_unlimited(),
        };
        let rng = &mut create_rng("test", &[]);
        let mut programs = vec![dsl::parse("def train(w, g, v, lr):\nscale = 1\nv = interpolate(v, g, 0.5)\nreturn v * scale / (1 - 1e-8 ** step()), v").unwrap()];
        for name in ["muon", "adamw_start", "lion"]
            .into_iter()
            .cycle()
            .take(150)
        {
            let mut program = mutator
                .mutate_targeted(&get_builtin(name), true, rng)
                .program;
            for constant in program.constants() {
                let extremes = [0.0, 1.0, -1.0, 1e-8, 1e30, 0.99999994];
                program.set_constant(
                    &constant,
                    *extremes
                        .get(rng.random_range(0..12))
                        .unwrap_or(&constant.value),
                );
            }
            programs.push(program);
        }
        for program in programs {
            let problem = TuningProblem {
                start: TuningStart::from(&program),
                ..create_problem(TuningScope::Full, 16)
            };
            let result = solve_problem(problem, |_| Some(rng.random()));
            assert!(result.rank.get_fitness().is_some(), "{program}");
        }
    }

    #[test]
    fn every_builtin_takes_every_option_and_gets_all_its_trials() {
        for name in dsl::builtin::names() {
            let problem = TuningProblem {
                start: TuningStart::from(&get_builtin(name)),
                ..create_problem(TuningScope::Full, 24)
            };
            let result = solve_problem(problem, |point| {
                assert_eq!(
                    dsl::parse(&point.program.to_string())
                        .map(|program| dsl::Graph::new(&program).hash())
                        .ok(),
                    Some(dsl::Graph::new(&point.program).hash())
                );
                Some(compute_log_distance(point, STEP_SIZE, 0.01))
            });
            assert_eq!(result.trials.len(), 24, "{name}");
            for option in [
                "output_step_factor",
                "vector_decay_factor",
                "warmup_steps",
                "schedule_power",
                "max_norm",
            ] {
                assert!(
                    result
                        .trials
                        .iter()
                        .any(|trial| trial.constants.contains(option)),
                    "{name} lacks {option}"
                );
            }
        }
    }
}
