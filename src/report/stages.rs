//! Describes the results of the search, the funnel, a simplification and an ablation.

use super::blocks::Block;
use super::format::{MISSING, format_fitness, format_interval};
use crate::stages::ablate::{AblationResult, LineAblation};
use crate::stages::funnel::{FunnelEntry, FunnelResult};
use crate::stages::search::{FinalScores, FrontierEntry, ProposerTotals, SearchResult};
use crate::stages::simplify::{Change, Confirmation, MeasurementLimit, SimplifyResult};
use crate::statistics::Interval;

/// Describes the best program of a search, its scores and the search's totals.
pub fn describe_search(result: &SearchResult) -> Vec<Block> {
    let scores = &result.scores;
    let seed_header = format!("validation split, {} fresh seeds", scores.fresh_seeds.len());
    let retuned = scores.retuned.as_ref();
    let [difference, difference_from_start] = list_differences(scores);
    let rows = [
        (
            "this program",
            &scores.best,
            retuned.map(|retuned| &retuned.best),
            String::new(),
        ),
        (
            "tuned AdamW",
            &scores.tuned_adamw,
            retuned.map(|retuned| &retuned.adamw),
            format_interval(difference),
        ),
        (
            "the start program",
            &scores.start,
            retuned.map(|retuned| &retuned.start),
            format_interval(difference_from_start),
        ),
    ]
    .map(|(label, program, retuned, difference)| {
        [
            label.into(),
            format_fitness(program.fitness),
            retuned.map_or(MISSING.into(), |retuned| format_fitness(retuned.fitness)),
            difference,
        ]
    });
    let totals = format!(
        "{} programs: {} screened out, {} different ones trained, {:.0}% cache hits; {:.0}% of \
         statements dead; {} training steps.",
        result.program_count,
        result.rejected_count,
        result.distinct_program_count,
        100.0 * result.cache_hit_rate,
        100.0 * result.dead_fraction,
        result.training_step_count,
    );
    let mut blocks = vec![
        Block::Code(scores.best.source.clone()),
        Block::from_rows(
            [
                &seed_header,
                "fitness (lower is better)",
                "retuned",
                "difference [95% interval]",
            ],
            rows,
        ).with_caption("The winner of the search on its own tasks. A difference is its fitness minus that row's."),
        Block::Text(interpret_scores(scores)),
    ];
    blocks.extend(describe_frontier(&scores.frontier));
    blocks.push(Block::Text(totals));
    blocks.extend(result.proposer_totals.as_ref().map(describe_proposer));
    blocks
}

fn describe_proposer(totals: &ProposerTotals) -> Block {
    let last_error = totals.last_error.as_ref().map_or_default(|error| {
        // A traceback ends with its cause, and a syntax error starts with it.
        let line = if error.starts_with("Traceback") {
            error.lines().last()
        } else {
            error.lines().next()
        };
        format!(" The last error: {}", line.unwrap_or_default())
    });
    Block::Text(format!(
        "The proposer answered {} requests. Proposals: {}, of which invalid: {}, and duplicates: {}.{last_error}",
        totals.request_count, totals.proposal_count, totals.invalid_count, totals.duplicate_count
    ))
}

/// Describes the best program of each cost class. There are no blocks for an empty `frontier`.
pub fn describe_frontier(frontier: &[FrontierEntry]) -> Vec<Block> {
    if frontier.is_empty() {
        return Vec::new();
    }
    let header = [
        "cost class",
        "hash",
        "statements",
        "cost",
        "state",
        "retuned",
        "against",
        "difference [95% interval]",
    ];
    let create_row = |entry: &FrontierEntry| {
        [
            entry.cost_class.name().into(),
            format!("{:.12}", entry.best.hash),
            entry.best.statement_count.to_string(),
            format!("{:.1}", entry.cost),
            format!("{:.1}", entry.state_bytes_per_parameter),
            format_fitness(entry.retuned.fitness),
            entry.baseline_name.clone(),
            format_interval(entry.difference),
        ]
    };
    vec![
        Block::Text(
            "The best program of each cost class, against a built-in after equal tuning on the proxy tasks. AdamW has a cost of 1, and 8 bytes of state for each parameter.".into(),
        ),
        Block::from_rows(header, frontier.iter().map(create_row)).with_caption("The frontier of cost and fitness."),
    ]
}

/// Returns the differences from AdamW and from the start, after equal tuning if the run has one.
pub(super) fn list_differences(scores: &FinalScores) -> [Option<Interval>; 2] {
    match &scores.retuned {
        Some(retuned) => [retuned.difference, retuned.difference_from_start],
        None => [scores.difference, scores.difference_from_start],
    }
}

fn interpret_scores(scores: &FinalScores) -> String {
    if scores.is_saturated {
        return "The start program already reaches the lowest loss that the validation examples can \
            resolve. These tasks cannot rank programs, so the result is the start program. Use more \
            data or a harder task."
            .into();
    }
    if scores.best.divergence_count > 0 {
        let count = scores.best.divergence_count;
        return format!("It diverged in {count} training runs on fresh seeds; do not use it.");
    }
    let interpret_difference = |(name, difference): (&str, Option<Interval>)| match difference {
        Some(difference) if difference.high < 0.0 => format!(
            "It beats {name} on the proxy tasks, with {:.1}% lower loss.",
            -100.0 * difference.mean.exp_m1()
        ),
        Some(difference) if difference.low > 0.0 => {
            format!("It is worse than {name} on the proxy tasks.")
        }
        Some(_) => {
            format!("It is not clearly better than {name}; a search with a larger budget may help.")
        }
        None => format!("A training run diverged, so there is no comparison with {name}."),
    };
    let comparisons = std::iter::zip(["tuned AdamW", "its start"], list_differences(scores));
    let method = scores
        .retuned
        .as_ref()
        .map(|_| "The differences are those after all three are retuned alike.".into());
    let sentences = method
        .into_iter()
        .chain(comparisons.map(interpret_difference));
    sentences.collect::<Vec<String>>().join(" ")
}

/// Names the program that a funnel's candidates must beat.
pub(super) fn format_threshold(result: &FunnelResult) -> String {
    format!(
        "the tuned threshold ({})",
        result.threshold_name.as_deref().unwrap_or("not recorded")
    )
}

/// Describes each stage of a funnel, and its best program.
pub fn describe_funnel(result: &FunnelResult) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (number, stage) in (1..).zip(&result.stages) {
        blocks.push(Block::Text(format!(
            "Stage {number}, {}: {} of {} beat {}, whose fitness is {}. The rows are \
             in the order of discovery. If later programs gain on the proxy tasks but not here, the \
             search has overfitted.",
            stage.suite_name,
            stage.survivor_count,
            stage.candidate_count,
            format_threshold(result),
            format_fitness(stage.threshold.fitness),
        )));
        let mut ranked_entries: Vec<(usize, &FunnelEntry)> = (1..).zip(&stage.entries).collect();
        ranked_entries.sort_by_key(|(_, entry)| entry.proposal_index);
        let create_row = |(rank, entry): (usize, &FunnelEntry)| {
            [
                format!("{:.8}", entry.tuned.hash),
                entry.island_index.to_string(),
                entry.proposal_index.to_string(),
                format_fitness(entry.proxy_fitness),
                format_fitness(entry.tuned.fitness),
                format_interval(entry.difference),
                if entry.has_survived {
                    format!("#{rank}")
                } else {
                    "out".into()
                },
            ]
        };
        blocks.push(Block::from_rows(
            [
                "hash",
                "island",
                "born",
                "proxy",
                "this stage",
                "against the threshold",
                "rank",
            ],
            ranked_entries.into_iter().map(create_row),
        ).with_caption(format!("The fitness of the candidates in stage {number}. `born` is the number of programs proposed by then.")));
    }
    blocks.push(match &result.best {
        Some(best) => Block::Code(best.source.clone()),
        None => Block::Text(format!(
            "No program survived: none beats {} on the larger tasks.",
            format_threshold(result)
        )),
    });
    blocks
}

/// Describes the changes of a simplification, and their confirmation.
pub fn describe_simplification(result: &SimplifyResult) -> Vec<Block> {
    let mut overview = format!(
        "From {} live statements to {}.",
        result.original_statement_count, result.statement_count
    );
    if result.is_retuned {
        overview += " Its step size was far from the best for these tasks, so that and any weight \
                     decay were tuned first.";
    }
    if let Some(limit) = result.measurement_limit {
        overview += match limit {
            MeasurementLimit::NotLearning => {
                " The program does not reduce the loss on these tasks,"
            }
            MeasurementLimit::Saturated => {
                " The program reaches the lowest loss that the validation examples can resolve,"
            }
        };
        overview +=
            " so the effect of a change cannot be measured. Only dead lines and algebra were used.";
    }
    let mut blocks = vec![Block::Text(overview)];
    if !result.changes.is_empty() {
        let create_row = |change: &Change| {
            [
                format!("{:?}", change.kind).to_lowercase(),
                if change.is_grouped_with_previous {
                    "  included above".into()
                } else {
                    format_interval(Some(change.fitness_delta))
                },
                change.description.clone(),
            ]
        };
        blocks.push(
            Block::from_rows(
                ["kind", "effect on fitness [95% interval]", "change"],
                result.changes.iter().map(create_row),
            )
            .with_caption("The accepted simplifications, in order. A positive effect is a loss."),
        );
    }
    blocks.extend(result.confirmations.iter().map(describe_confirmation));
    blocks
}

fn describe_confirmation(confirmation: &Confirmation) -> Block {
    let outcome = if !confirmation.has_passed {
        "An attempt was undone, because it could not be confirmed"
    } else if confirmation.is_conclusive {
        "Confirmed"
    } else {
        "No loss was measured, but the interval does not exclude one,"
    };
    Block::Text(format!(
        "{outcome} on fresh seeds of {}: {} against the original.",
        confirmation.suite_name,
        format_interval(confirmation.difference)
    ))
}

/// Describes the effect of each statement.
pub fn describe_ablation(result: &AblationResult) -> Vec<Block> {
    let create_row = |line: &LineAblation| {
        let worth = match (&line.replacement, line.fitness) {
            (None, _) => "cannot be bypassed".into(),
            (_, None) => "diverges without it".into(),
            _ => format_interval(line.fitness_delta),
        };
        [
            worth,
            line.line.clone(),
            line.replacement.clone().unwrap_or_default(),
        ]
    };
    vec![
        Block::Text(format!(
            "The whole program has fitness {}. A line's worth is the fitness lost without it, after retuning.",
            format_fitness(result.fitness)
        )),
        Block::from_rows(
            ["worth [95% interval]", "line", "replaced by"],
            result.lines.iter().map(create_row),
        ),
    ]
}
