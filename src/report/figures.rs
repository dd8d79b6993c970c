//! The charts of a run.

use super::axis::Axis;
use super::chart::{Chart, Series};
use super::snapshot::SearchHistory;
use super::stages::format_threshold;
use crate::stages::funnel::{FunnelEntry, FunnelResult};
use crate::stages::validate::{TaskResult, ValidationResult};

const PROPOSAL_AXIS_LABEL: &str = "programs proposed";

/// Returns one chart for each task, with one series for each program. File names have the task's
/// number, because its name is the user's text.
fn plot_by_task(
    validation: &ValidationResult,
    name: &str,
    caption: &str,
    x_axis: Axis,
    y_axis: Axis,
    create_series: impl Fn(&TaskResult) -> Series,
) -> Vec<Chart> {
    let results = &validation.task_results;
    let first_program_results = results
        .iter()
        .filter(|result| result.program_name == results[0].program_name);
    let create_chart = |(number, first): (usize, &TaskResult)| Chart {
        name: format!("{name}-{number}"),
        title: first.task_name.clone(),
        caption: format!("{caption} on {}.", first.task_name),
        x_axis,
        y_axis,
        series: results
            .iter()
            .filter(|result| result.task_name == first.task_name)
            .map(&create_series)
            .collect(),
    };
    (1..).zip(first_program_results).map(create_chart).collect()
}

pub fn plot_test_curves(validation: &ValidationResult) -> Vec<Chart> {
    let create_series = |result: &TaskResult| {
        let mut horizons = result.horizons.clone();
        horizons.sort_by_key(|horizon| horizon.step_count);
        let points = horizons
            .iter()
            .map(|horizon| (horizon.step_count.into(), horizon.log_loss.exp()));
        Series::new(&result.program_name, points)
    };
    plot_by_task(
        validation,
        "test-curves",
        "The final test loss of complete runs of several lengths, each tuned for its length,",
        Axis::logarithmic("steps of the run"),
        Axis::logarithmic("test loss"),
        create_series,
    )
}

pub fn plot_learning_curves(validation: &ValidationResult) -> Vec<Chart> {
    let create_series = |result: &TaskResult| Series {
        band: result
            .curve
            .iter()
            .map(|(_, loss)| loss.low..loss.high)
            .collect(),
        ..Series::new(
            &result.program_name,
            result.curve.iter().map(|(step, loss)| (*step, loss.mean)),
        )
    };
    plot_by_task(
        validation,
        "curves",
        "The training loss within one run of each tuned program, with 95% intervals over seeds,",
        Axis::count("step"),
        Axis::logarithmic("training loss"),
        create_series,
    )
}

pub fn plot_sensitivity(validation: &ValidationResult) -> Vec<Chart> {
    let create_series = |result: &TaskResult| {
        let mut points: Vec<(f64, f64)> = result
            .sensitivity
            .iter()
            .filter_map(|point| Some((point.factor, point.loss_ratio? * result.loss?)))
            .chain(result.loss.map(|loss| (1.0, loss)))
            .collect();
        points.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        Series::new(&result.program_name, points)
    };
    let x_axis = Axis::logarithmic("step size, over the tuned one");
    plot_by_task(
        validation,
        "sensitivity",
        "The test loss when only the step size differs from the tuned one,",
        x_axis,
        Axis::logarithmic("test loss"),
        create_series,
    )
}

pub fn plot_search(history: &SearchHistory) -> Vec<Chart> {
    let island_series = history.progress_by_island.iter().map(|(index, points)| {
        Series::new(
            format!("island {index}"),
            points
                .iter()
                .map(|point| (point.proposal_index as f64, point.fitness)),
        )
    });
    let front_points = history
        .length_front
        .iter()
        .filter_map(|stored| Some((stored.program.call_count() as f64, stored.fitness?.exp())));
    let rates = history.rates.iter();
    let cache_hit_points = rates
        .clone()
        .map(|point| (point.proposal_count as f64, 100.0 * point.cache_hit_rate));
    let dead_points = rates.map(|point| (point.proposal_count as f64, 100.0 * point.dead_fraction));
    vec![
        Chart {
            name: "progress".into(),
            title: "Best so far, on the search's seeds".into(),
            caption: "The best fitness of each island. It is mostly from one seed, so it is optimistic.".into(),
            x_axis: Axis::count(PROPOSAL_AXIS_LABEL),
            y_axis: Axis::linear("fitness (lower is better)"),
            series: island_series.collect(),
        },
        Chart {
            name: "length".into(),
            title: "Fitness against length".into(),
            caption: "The programs of the search that no shorter one beats, on the search's seeds.".into(),
            x_axis: Axis::count("statements"),
            y_axis: Axis::logarithmic("loss (geometric mean)"),
            series: vec![Series::new("best for its length", front_points)],
        },
        Chart {
            name: "cache".into(),
            title: "Cache hits and redundancy".into(),
            caption: "The children whose score was already known, and the statements that never reach the update.".into(),
            x_axis: Axis::count(PROPOSAL_AXIS_LABEL),
            y_axis: Axis::linear("percent, cumulative"),
            series: vec![
                Series::new("cache hits", cache_hit_points),
                Series::new("dead statements", dead_points),
            ],
        },
    ]
}

pub fn plot_funnel(funnel: &FunnelResult, name: &str) -> Vec<Chart> {
    let threshold = format_threshold(funnel);
    let create_scatter_series = |get_x: fn(&FunnelEntry) -> Option<f64>| {
        let mut series = Vec::new();
        for (number, stage) in (1..).zip(&funnel.stages) {
            let points = stage
                .entries
                .iter()
                .filter_map(|entry| Some((get_x(entry)?, entry.difference?.mean)));
            series.push(Series {
                is_scatter: true,
                ..Series::new(format!("stage {number}"), points)
            });
        }
        let xs = Vec::from_iter(
            series
                .iter()
                .flat_map(|series| &series.points)
                .map(|&(x, _)| x),
        );
        let ends = [f64::min, f64::max].map(|select| xs.iter().copied().reduce(select));
        series.push(Series::new(
            &threshold,
            ends.into_iter().flatten().map(|x| (x, 0.0)),
        ));
        series
    };
    let difference_axis = Axis::linear("fitness minus the threshold's");
    let counts = funnel
        .stages
        .iter()
        .map(|stage| stage.candidate_count)
        .chain(funnel.stages.last().map(|stage| stage.survivor_count));
    let count_points = counts
        .enumerate()
        .map(|(index, count)| (index as f64, count as f64));
    vec![
        Chart {
            name: format!("{name}-proxy"),
            title: "Proxy against funnel fitness".into(),
            caption: format!("One point for each candidate. Those below the line beat {threshold}."),
            x_axis: Axis::linear("proxy fitness"),
            y_axis: difference_axis,
            series: create_scatter_series(|entry| entry.proxy_fitness),
        },
        Chart {
            name: format!("{name}-progress"),
            title: "Funnel fitness against progress".into(),
            caption: "The same by the time of discovery. If later ones are not lower, the search has overfitted.".into(),
            x_axis: Axis::count(PROPOSAL_AXIS_LABEL),
            y_axis: difference_axis,
            series: create_scatter_series(|entry| Some(entry.proposal_index as f64)),
        },
        Chart {
            name: name.into(),
            title: "The funnel".into(),
            caption: format!("The number of candidates that have beaten {threshold} in every stage so far."),
            x_axis: Axis::count("stages passed"),
            y_axis: Axis::count("programs"),
            series: vec![Series::new("remaining", count_points)],
        },
    ]
}
