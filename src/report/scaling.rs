//! Describes and plots a validation on a ladder of model sizes.

use super::axis::Axis;
use super::blocks::Block;
use super::chart::{Chart, Series};
use super::format::{MISSING, format_difference, format_speedup};
use crate::stages::validate::{Bound, RungResult, Scaling, TaskResult, Trend, ValidationResult};

const SIZE_AXIS_LABEL: &str = "parameters, in millions";

/// Says for each candidate what happens to its lead, and gives the figures of each rung.
pub fn describe_scaling(result: &ValidationResult) -> Vec<Block> {
    if result.scaling.is_empty() {
        return Vec::new();
    }
    let rows = result.scaling.iter().flat_map(|scaling| {
        scaling.rungs.iter().map(|rung| {
            let own = find_rung_result(result, scaling, rung);
            [
                scaling.program_name.clone(),
                rung.task_name.clone(),
                own.and_then(count_million_parameters)
                    .map_or(MISSING.into(), |count| {
                        format!("{}M", dsl::round_to_significant_digits(count, 3))
                    }),
                own.and_then(|own| own.step_size)
                    .map_or(MISSING.into(), |size| size.to_string()),
                rung.strongest_name.clone(),
                format_difference(rung.difference),
                format_speedup(
                    rung.speedup.map(|speedup| speedup.mean),
                    rung.speedup_bound,
                    rung.speedup,
                ),
            ]
        })
    });
    let header = [
        "program",
        "rung",
        "parameters",
        "step size",
        "strongest",
        "test loss",
        "speed-up",
    ];
    let sentences = result
        .scaling
        .iter()
        .map(|scaling| Block::Text(describe_trend(scaling)));
    sentences
        .chain([Block::from_rows(header, rows)
            .with_caption("Each candidate against the strongest baseline of each rung.")])
        .collect()
}

fn describe_trend(scaling: &Scaling) -> String {
    let name = &scaling.program_name;
    let change = match scaling.trend {
        None => {
            return format!(
                "How the lead of {name} changes with the model's size needs speed-ups on two rungs."
            );
        }
        Some(Trend::NoLead) => {
            return format!(
                "{name} has no measurable lead over the strongest baseline at any size."
            );
        }
        Some(Trend::Grows) => "grows with the model's size",
        Some(Trend::Holds) => "holds on the largest model",
        Some(Trend::Shrinks) => "holds on the largest model, but shrinks",
        Some(Trend::Vanishes) => "vanishes on the largest model",
        Some(Trend::Unclear) => {
            "may hold or vanish on the largest model, whose interval is too wide to tell"
        }
    };
    format!("The lead of {name} over the strongest baseline {change}.")
}

fn find_rung_result<'a>(
    result: &'a ValidationResult,
    scaling: &Scaling,
    rung: &RungResult,
) -> Option<&'a TaskResult> {
    result
        .find_task_result(Some(&scaling.program_name), Some(&rung.task_name))
        .ok()
}

fn count_million_parameters(result: &TaskResult) -> Option<f64> {
    Some(result.parameter_count? as f64 / 1e6)
}

/// Plots the speed-ups and the best step sizes against the model's size.
pub fn plot_scaling(result: &ValidationResult) -> Vec<Chart> {
    let mut speedup_series = Vec::new();
    for scaling in &result.scaling {
        let rungs = scaling
            .rungs
            .iter()
            .filter(|rung| rung.speedup_bound != Some(Bound::Unknown));
        let (points, band): (Vec<_>, _) = rungs
            .filter_map(|rung| {
                let size = count_million_parameters(find_rung_result(result, scaling, rung)?)?;
                let speedup = rung.speedup?;
                Some(((size, speedup.mean), speedup.low..speedup.high))
            })
            .unzip();
        speedup_series.push(Series {
            band,
            ..Series::new(&scaling.program_name, points)
        });
    }
    let programs = result
        .task_results
        .chunk_by(|a, b| a.program_name == b.program_name);
    let sizes = programs
        .clone()
        .take(1)
        .flatten()
        .filter_map(count_million_parameters);
    speedup_series.push(Series::new(
        "strongest baseline",
        sizes.map(|size| (size, 1.0)),
    ));
    let step_size_series = programs.map(|results| {
        let points = results
            .iter()
            .filter_map(|result| Some((count_million_parameters(result)?, result.step_size?)));
        Series::new(&results[0].program_name, points)
    });
    vec![
        Chart {
            name: "scaling-speedup".into(),
            title: "Speed-up over the strongest baseline".into(),
            caption: "The strongest baseline's steps over the program's on each rung, with the 95% interval.".into(),
            x_axis: Axis::logarithmic(SIZE_AXIS_LABEL),
            y_axis: Axis::logarithmic("speed-up in steps"),
            series: speedup_series,
        },
        Chart {
            name: "scaling-step-size".into(),
            title: "Best step size".into(),
            caption: "The tuned step size of each program on each rung.".into(),
            x_axis: Axis::logarithmic(SIZE_AXIS_LABEL),
            y_axis: Axis::logarithmic("step size"),
            series: step_size_series.collect(),
        },
    ]
}
