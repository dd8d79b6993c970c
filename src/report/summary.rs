//! Describes a run as a whole.

use super::blocks::Block;
use super::format::format_enumeration;
use super::snapshot::RunSnapshot;
use super::{changes, program, stages, validation};
use crate::config::PipelineConfig;
use crate::execution::EvaluatorFailure;
use crate::pipeline::{Plan, RunResults};
use crate::stages::validate::BASELINES;
use proxy_tasks::spec::Backend;

/// Describes the failures of a user's evaluators. It is empty if there are none.
pub fn describe_failures(failures: &[EvaluatorFailure]) -> Vec<Block> {
    if failures.is_empty() {
        return Vec::new();
    }
    let rows = failures.iter().map(|failure| {
        [
            failure.task.clone(),
            failure.count.to_string(),
            failure.cause.clone(),
        ]
    });
    vec![
        Block::Text("The evaluator failed in these trials, which count as diverged.".into()),
        Block::from_rows(["task", "trials", "cause"], rows)
            .with_caption("The failures of the evaluator."),
    ]
}

/// Describes the best program, the verdict on it, and the limits of the run.
pub fn describe_conclusion(snapshot: &RunSnapshot) -> Vec<Block> {
    let RunSnapshot { plan, results, .. } = snapshot;
    let mut blocks = vec![Block::Heading("Result".into())];
    if let Some(best) = &snapshot.best {
        blocks.push(Block::Code(match plan {
            Plan::Validate { candidates, .. } => {
                format!("# {:?}\n{}", candidates[0].name, best.program)
            }
            _ => best.program.to_string(),
        }));
        let start = describe_start(snapshot).unwrap_or_default();
        blocks.push(Block::Text(
            start + &program::describe_similarity(&best.resemblance),
        ));
        blocks.push(Block::Text(program::describe_scale(&best.scale)));
    }
    if results
        .best
        .as_ref()
        .is_some_and(|winner| !winner.has_survived_funnel)
    {
        blocks.push(Block::Text(
            "No program survived the funnel. This one is only the nearest miss.".into(),
        ));
    }
    match (&results.validation, plan) {
        (Some(result), _) => blocks.extend(validation::describe_verdicts(result)),
        (None, Plan::Search(_) | Plan::Merge { .. }) => {
            blocks.push(Block::Text(
                "There is no verdict on held-out tasks; `optforge validate` gives one.".into(),
            ));
        }
        (None, _) => blocks.push(Block::Text(
            "The run has not finished, so there is no verdict yet.".into(),
        )),
    }
    blocks.extend(describe_failures(&results.failures));
    if let Plan::Discover(config) = plan {
        blocks.extend(describe_size_limits(config));
    }
    blocks
}

/// Describes the best program as a difference from its start, if it has one.
pub fn describe_best_changes(snapshot: &RunSnapshot) -> Vec<Block> {
    let Some(difference) = snapshot
        .best
        .as_ref()
        .and_then(|best| best.from_start.as_ref())
    else {
        return Vec::new();
    };
    let mut blocks = vec![Block::Heading("Changes from the start".into())];
    blocks.extend(changes::describe_difference(difference));
    blocks
}

pub(super) fn has_several_starts(snapshot: &RunSnapshot) -> bool {
    let config = snapshot.plan.get_pipeline_config();
    config.is_some_and(|config| config.search.count_starts() > 1)
}

fn describe_start(snapshot: &RunSnapshot) -> Option<String> {
    let prefix = if has_several_starts(snapshot) {
        "several programs, and this one comes from "
    } else {
        ""
    };
    Some(format!(
        "The search started from {prefix}{}. ",
        snapshot.start_name.as_ref()?
    ))
}

fn describe_size_limits(config: &PipelineConfig) -> Option<Block> {
    let validation = config.validation.as_ref()?;
    let validation_suite = &validation.suite;
    let mut limits = Vec::new();
    if config.funnel.as_ref()?.stages.len() == 1 {
        limits.push("only the first stage of the funnel");
    }
    if config.simplify.as_ref()?.is_skipped() {
        limits.push("no simplification");
    }
    if validation.baselines.len() < BASELINES.len() {
        limits.push("only some of the baselines");
    }
    if validation_suite.name == "quick" {
        limits.push("only the quick size of the held-out tasks");
    }
    // A time budget does not enlarge the stages of other back ends.
    if validation_suite.get_backend() != Backend::Native || limits.is_empty() {
        return None;
    }
    Some(Block::Text(format!(
        "This run uses {}. A budget such as --time 8h goes further.",
        format_enumeration(&limits)
    )))
}

/// Describes each stage that has finished, in order.
pub fn describe_stages(results: &RunResults) -> Vec<Block> {
    let sections = [
        (
            "Search",
            results.search.as_ref().map(stages::describe_search),
        ),
        (
            "Funnel",
            results.funnel.as_ref().map(stages::describe_funnel),
        ),
        (
            "Funnel, run separately",
            results
                .separate_funnel
                .as_ref()
                .map(stages::describe_funnel),
        ),
        (
            "Simplification",
            results
                .simplify
                .as_ref()
                .map(stages::describe_simplification),
        ),
        (
            "Validation",
            results
                .validation
                .as_ref()
                .map(validation::describe_task_results),
        ),
    ];
    let mut blocks = Vec::new();
    for (title, section) in sections {
        if let Some(section) = section {
            blocks.push(Block::Heading(title.into()));
            blocks.extend(section);
        }
    }
    blocks
}
