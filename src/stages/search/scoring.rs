//! Scores the programs that a search has selected, and their baselines, on fresh seeds: as they
//! are, and after one equal tuning.

use super::config::SearchConfig;
use super::result::{FinalScores, FrontierEntry, RetunedScores};
use super::start::tune_programs;
use crate::error::Result;
use crate::execution::{Runner, estimate_flops, map_concurrently};
use crate::program_text::get_builtin;
use crate::stages::baseline_cost::is_within_cost_limit;
use crate::statistics::{Evaluation, Interval, ScoredProgram, SeedPurpose, derive_seeds};
use crate::tuning::{TuningDriver, TuningScope};
use dsl::analysis::{CostClass, REFERENCE_MODEL, estimate_cost, estimate_resources};
use dsl::transform::inherit_annotations;
use dsl::{Graph, Program};
use proxy_tasks::training::Task;
use std::sync::Arc;

pub(super) struct SelectedPrograms<'a> {
    pub best: &'a Program,
    pub start: &'a Program,
    pub start_index: usize,
    /// The starts of all searches, from which the best programs inherit their comments.
    pub all_starts: Vec<Program>,
    pub tuned_adamw: &'a Program,
    /// The best program of each cost class that has one.
    pub class_bests: Vec<&'a Program>,
    pub is_saturated: bool,
}

struct ProgramScore {
    scored: ScoredProgram,
    evaluation: Evaluation,
}

impl ProgramScore {
    fn new(program: &Program, evaluation: Evaluation) -> ProgramScore {
        ProgramScore {
            scored: ScoredProgram::new(program, &evaluation),
            evaluation,
        }
    }

    fn compute_difference(&self, other: &ProgramScore) -> Option<Interval> {
        self.evaluation.compute_difference(&other.evaluation)
    }
}

struct ScorePair {
    original: ProgramScore,
    retuned: ProgramScore,
}

/// Returns the name of the built-in that the best program of a cost class is compared with.
fn select_baseline_name(program: &Program, tasks: &[Arc<Task>]) -> &'static str {
    match CostClass::new(&Graph::new(program)) {
        CostClass::Elementwise => "adamw",
        CostClass::Preconditioned if is_within_cost_limit("soap", tasks) => "soap",
        CostClass::Orthogonalized | CostClass::Preconditioned => "muon",
    }
}

/// Returns how often one program trains on all tasks.
pub(super) fn count_scoring_runs(config: &SearchConfig) -> usize {
    2 * config.fresh_seed_count + config.tuning_trial_count
}

pub(super) fn score_selection(
    config: &SearchConfig,
    selection: &SelectedPrograms,
    tasks: &[Arc<Task>],
    runner: &Runner,
) -> Result<FinalScores> {
    // Each further program takes dozens of trials, and an evaluator's may take minutes.
    let has_frontier = config.get_native_suite().is_some() && !selection.is_saturated;
    let class_bests = if has_frontier {
        &selection.class_bests[..]
    } else {
        &[]
    };
    let baseline_names = Vec::from_iter(
        class_bests
            .iter()
            .map(|best| select_baseline_name(best, tasks)),
    );
    let mut baselines = Vec::from_iter(baseline_names.iter().copied().map(get_builtin));
    if has_frontier {
        baselines = tune_programs(
            config,
            &baselines,
            "Tuning a built-in of each cost class",
            tasks,
            runner,
        )?;
    }

    let baseline_runner = runner.with_baseline_cache();
    let mut entries = vec![
        (selection.best, runner),
        (selection.tuned_adamw, &baseline_runner),
        (selection.start, &baseline_runner),
    ];
    for (&best, baseline) in std::iter::zip(class_bests, &baselines) {
        entries.extend([(best, runner), (baseline, &baseline_runner)]);
    }
    let fresh_seeds = derive_seeds(
        config.evolution.seed,
        SeedPurpose::Reporting,
        0..config.fresh_seed_count,
    );
    // The winner is also the best of its class, and a baseline may be the start.
    let mut distinct_entries = Vec::new();
    let mut distinct_indices = Vec::new();
    for entry @ (program, _) in entries {
        let known_index = (distinct_entries.iter()).position(|&(known, _)| known == program);
        distinct_indices.push(known_index.unwrap_or_else(|| {
            distinct_entries.push(entry);
            distinct_entries.len() - 1
        }));
    }
    let flops: f64 = distinct_entries
        .iter()
        .map(|(program, _)| estimate_flops(program, tasks))
        .sum();
    runner.progress.start_stage(
        format!("Retuning, and scoring on {} fresh seeds", fresh_seeds.len()),
        flops * count_scoring_runs(config) as f64,
    );
    let distinct_scores = map_concurrently(&distinct_entries, |&(program, runner)| {
        let handle = runner.start_evaluation(program, tasks, &fresh_seeds)?;
        let driver = TuningDriver {
            runner,
            tasks,
            // All runs use the same seed, so that they share the baselines' tunings.
            seeds: &derive_seeds(0, SeedPurpose::Retuning, 0..1),
            trial_count: config.tuning_trial_count,
            scope: TuningScope::Full,
        };
        let retuned = driver.tune(program)?.best.program;
        let is_evolved = program == selection.best || selection.class_bests.contains(&program);
        let annotate = |program: &Program| {
            if is_evolved {
                inherit_annotations(program, &selection.all_starts)
            } else {
                program.clone()
            }
        };
        Ok(ScorePair {
            retuned: ProgramScore::new(
                &annotate(&retuned),
                runner.evaluate_program(&retuned, tasks, &fresh_seeds)?,
            ),
            original: ProgramScore::new(&annotate(program), handle.wait()?),
        })
    })?;

    let scores = Vec::from_iter(
        distinct_indices
            .iter()
            .map(|&index| &distinct_scores[index]),
    );
    let [best, adamw, start, class_scores @ ..] = &scores[..] else {
        unreachable!("there are at least three programs");
    };
    let (class_scores, _) = class_scores.as_chunks();
    let frontier = class_scores
        .iter()
        .enumerate()
        .map(|(index, [best, baseline])| {
            let graph = Graph::new(class_bests[index]);
            FrontierEntry {
                cost_class: CostClass::new(&graph),
                best: best.original.scored.clone(),
                cost: estimate_cost(&graph).into(),
                state_bytes_per_parameter: estimate_resources(&graph, &REFERENCE_MODEL)
                    .state_bytes_per_parameter,
                retuned: best.retuned.scored.clone(),
                baseline_name: baseline_names[index].into(),
                baseline: baseline.retuned.scored.clone(),
                difference: best.retuned.compute_difference(&baseline.retuned),
            }
        });
    Ok(FinalScores {
        best: best.original.scored.clone(),
        tuned_adamw: adamw.original.scored.clone(),
        difference: best.original.compute_difference(&adamw.original),
        start: start.original.scored.clone(),
        start_index: selection.start_index,
        difference_from_start: best.original.compute_difference(&start.original),
        retuned: Some(RetunedScores {
            best: best.retuned.scored.clone(),
            adamw: adamw.retuned.scored.clone(),
            start: start.retuned.scored.clone(),
            difference: best.retuned.compute_difference(&adamw.retuned),
            difference_from_start: best.retuned.compute_difference(&start.retuned),
        }),
        frontier: frontier.collect(),
        fresh_seeds,
        is_saturated: selection.is_saturated,
    })
}
