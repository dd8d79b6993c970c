//! Describes the result of a validation.

use super::blocks::Block;
use super::format::{MISSING, format_difference, format_loss, format_speedup};
use super::scaling::describe_scaling;
use super::tuned_settings::describe_tuned_settings;
use crate::stages::validate::{
    Comparison, Headline, MARGIN, MIN_TEST_SIZE, TaskResult, ValidationResult, Verdict,
    WallClockComparison,
};
use crate::statistics::Interval;

/// Describes each candidate against the strongest baselines, and then against each baseline.
pub fn describe_verdicts(result: &ValidationResult) -> Vec<Block> {
    let mut blocks: Vec<Block> = (result.headlines.iter())
        .map(|headline| describe_headline(result, headline))
        .collect();
    blocks.push(Block::from_rows(
        [
            "program",
            "against tuned",
            "verdict",
            "test loss [95% interval]",
            "speed-up [95% interval]",
        ],
        result.comparisons.iter().map(create_verdict_row),
    ).with_caption("The verdicts. A negative difference in test loss, and a speed-up above 1, favor the program."));
    blocks.push(Block::Text(describe_method(result)));
    blocks.extend(describe_scaling(result));
    blocks.extend(result.device.as_ref().map(|device| {
        Block::Text(format!(
            "Trained with the exported optimizers, on {device}."
        ))
    }));
    if !result.wall_clock_comparisons.is_empty() {
        blocks.push(Block::from_rows(
            [
                "program",
                "against tuned",
                "test loss at equal time",
                "speed-up in seconds",
            ],
            (result.wall_clock_comparisons.iter())
                .map(|comparison| create_wall_clock_row(result, comparison)),
        ).with_caption("The same at equal time on the author's machine, which includes the cost of the update."));
    }
    blocks.extend(describe_missed_precision(result));
    if !result.omitted_baselines.is_empty() {
        blocks.push(Block::Text(format!(
            "These baselines were omitted, because they would take too long on these tasks: {}. \
             `--against` adds one regardless.",
            result.omitted_baselines.join(", ")
        )));
    }
    if result.task_results.iter().any(|task| task.is_saturated) {
        blocks.push(Block::Text(
            "Some losses are below what the test examples can resolve. That hides differences, so \
             no program with such a loss is called equivalent to another."
                .into(),
        ));
    }
    match result.min_test_size {
        Some(MIN_TEST_SIZE..) => {}
        Some(size) => blocks.push(Block::Text(format!(
            "With only {size} test examples, every verdict is unclear. A verdict needs {MIN_TEST_SIZE}."
        ))),
        None => blocks.push(Block::Text(
            "Your own code did the scoring: the examples are held out only if it follows each trial's split.".into(),
        )),
    }
    blocks
}

fn find_comparison<'a>(
    result: &'a ValidationResult,
    program_name: &str,
    baseline_name: &str,
) -> &'a Comparison {
    let mut comparisons = result.comparisons.iter();
    let comparison = comparisons.find(|comparison| {
        comparison.program_name == program_name && comparison.baseline_name == baseline_name
    });
    comparison.expect("every pair of a candidate and a baseline is compared")
}

fn describe_headline(result: &ValidationResult, headline: &Headline) -> Block {
    let describe_comparison = |baseline_name: &str| {
        let [.., verdict, difference, speedup] = create_verdict_row(find_comparison(
            result,
            &headline.program_name,
            baseline_name,
        ));
        let speedup = if speedup == MISSING {
            String::new()
        } else {
            format!(", speed-up {speedup}")
        };
        format!("{baseline_name}: {verdict}, test loss {difference}{speedup}.")
    };
    let within_cost = match &headline.strongest_within_cost_name {
        None => "No baseline is within its cost.".into(),
        Some(name) if *name == headline.strongest_name => {
            "That baseline is within its cost.".into()
        }
        Some(name) => format!(
            "Against the strongest within its cost, {}",
            describe_comparison(name)
        ),
    };
    Block::Text(format!(
        "{} against the strongest baseline, {} {within_cost}",
        headline.program_name,
        describe_comparison(&headline.strongest_name)
    ))
}

fn describe_method(result: &ValidationResult) -> String {
    let rule = format!(
        "A program is better or worse if the paired interval lies entirely beyond a margin of {:.0}% \
         of the loss, and equivalent if it lies entirely inside.",
        100.0 * result.margin
    );
    let ValidationResult {
        suite_name,
        seed_count,
        trial_count,
        ..
    } = result;
    // The result of an earlier version does not record its tunings.
    let tuning_counts = result
        .comparisons
        .iter()
        .flat_map(|comparison| &comparison.tuning_counts);
    let Some(max_tuning_count) = tuning_counts.max() else {
        return format!(
            "On the test splits of {suite_name}, over {seed_count} shared seeds. {rule}"
        );
    };
    let proxy_tuning = (result.proxy_suite_name.as_ref())
        .map_or_default(|name| format!(" after a tuning on {name}"));
    format!(
        "On the test splits of {suite_name}. Every tuning of every program had {trial_count} trials \
         at each horizon{proxy_tuning}. A comparison has up to {max_tuning_count} independent \
         tuning(s) for each task, and at least {seed_count} shared seeds. {rule} The speed-up is the \
         baseline's steps over the program's, to the same loss."
    )
}

fn describe_missed_precision(result: &ValidationResult) -> Option<Block> {
    let precision = result.precision?;
    let is_wide =
        |comparison: &&Comparison| comparison.difference.compute_radius() > precision.ln_1p();
    let wide_count = result.comparisons.iter().filter(is_wide).count();
    (wide_count > 0).then(|| {
        Block::Text(format!(
            "{wide_count} interval(s) are wider than the precision of {}%. An interval is not narrowed \
             if it is far from the margin and not in the headline, or if the test examples limit it.",
            (100.0 * precision) as f32
        ))
    })
}

/// An unclear interval can still show the sign of the difference.
pub(super) fn format_verdict(comparison: &Comparison) -> String {
    let Interval { low, high, .. } = comparison.difference;
    let contains = |value: f64| (low..=high).contains(&value);
    match comparison.verdict {
        Verdict::Unclear if high < 0.0 && contains(-MARGIN) || low > 0.0 && contains(MARGIN) => {
            "unclear (excludes zero, but not the margin)".into()
        }
        verdict => format!("{verdict:?}").to_lowercase(),
    }
}

fn create_verdict_row(comparison: &Comparison) -> [String; 5] {
    [
        comparison.program_name.clone(),
        comparison.baseline_name.clone(),
        format_verdict(comparison),
        format_difference(comparison.difference),
        format_speedup(
            comparison.speedup.map(|speedup| speedup.mean),
            comparison.speedup_bound,
            comparison.speedup,
        ),
    ]
}

fn create_wall_clock_row(
    result: &ValidationResult,
    comparison: &WallClockComparison,
) -> [String; 4] {
    let in_steps = find_comparison(result, &comparison.program_name, &comparison.baseline_name);
    [
        comparison.program_name.clone(),
        comparison.baseline_name.clone(),
        comparison
            .difference
            .map_or(MISSING.into(), format_difference),
        format_speedup(
            Some(comparison.speedup.mean),
            in_steps.speedup_bound,
            Some(comparison.speedup),
        ),
    ]
}

/// Describes each program on each task.
pub fn describe_task_results(result: &ValidationResult) -> Vec<Block> {
    let mut task_results: Vec<&TaskResult> = result.task_results.iter().collect();
    task_results.sort_by_key(|row| {
        result
            .task_results
            .iter()
            .position(|first| first.task_name == row.task_name)
    });
    let factors: Vec<String> = task_results[0]
        .sensitivity
        .iter()
        .map(|point| point.factor.to_string())
        .collect();
    let mut blocks = describe_tuned_settings(result);
    blocks.extend([
        Block::from_rows(
            [
                "task",
                "program",
                "test loss [95% interval]",
                "accuracy",
                "diverged",
                "not retuned",
            ],
            task_results.iter().copied().map(create_loss_row),
        ).with_caption("The final test loss of each tuned program, and of each candidate as it was written."),
        Block::Text(format!(
            "Speed-ups are over tuned AdamW, from a curve through complete schedules of several lengths, \
             each retuned. Sensitivity is the factor on the loss when the step size is multiplied by {}.",
            factors.join(", "),
        )),
        Block::from_rows(
            [
                "task",
                "program",
                "in steps [95% interval]",
                "in seconds",
                "state",
                "sensitivity",
            ],
            task_results.iter().copied().map(create_speed_row),
        ).with_caption("The speed-up over tuned AdamW, the memory, and the sensitivity to the step size."),
    ]);
    blocks
}

fn create_loss_row(result: &TaskResult) -> [String; 6] {
    let format_final_loss = |loss: Option<f64>| loss.map_or("diverged".into(), format_loss);
    let Interval { low, high, .. } = result.loss_interval;
    let accuracy = match result.accuracy {
        Some(accuracy) => format!(
            "{:.1}% ± {:.1}",
            100.0 * accuracy.mean,
            100.0 * accuracy.compute_radius()
        ),
        None => MISSING.into(),
    };
    let untuned_loss = match result.untuned_divergence_count {
        None => MISSING.into(),
        Some(0) => format_final_loss(result.untuned_loss),
        Some(count) => format!(
            "{} ({count} diverged)",
            format_final_loss(result.untuned_loss)
        ),
    };
    [
        result.task_name.clone(),
        result.program_name.clone(),
        if result.is_saturated {
            format!("< {} (loss floor)", format_final_loss(result.loss))
        } else {
            format!(
                "{} [{}, {}]",
                format_final_loss(result.loss),
                format_loss(low),
                format_loss(high)
            )
        },
        accuracy,
        result.divergence_count.to_string(),
        untuned_loss,
    ]
}

fn create_speed_row(result: &TaskResult) -> [String; 6] {
    let loss_ratios: Vec<String> = result
        .sensitivity
        .iter()
        .map(|point| {
            point
                .loss_ratio
                .map_or("div.".into(), |ratio| format!("{ratio:.2}"))
        })
        .collect();
    [
        result.task_name.clone(),
        result.program_name.clone(),
        format_speedup(
            result.speedup,
            result.speedup_bound,
            result.speedup_interval,
        ),
        format_speedup(result.wall_clock_speedup, result.speedup_bound, None),
        result.footprint.map_or(MISSING.into(), |footprint| {
            format!("{:.0} kB", footprint.state_bytes as f64 / 1e3)
        }),
        loss_ratios.join("  "),
    ]
}
