//! The HTML report: one file that needs nothing else.

use super::artifacts::{Artifact, render_artifacts};
use super::blocks::{Block, render_html};
use super::snapshot::RunSnapshot;
use super::{figures, overview, paths, reproduction, scaling, stages, summary, tasks, validation};
use maud::{DOCTYPE, PreEscaped, html};

const REFRESH_SECONDS: u32 = 10;

/// A rendered report.
pub struct ReportPage {
    /// The page.
    pub html: String,
    /// Its figures, tables and data as separate files.
    pub artifacts: Vec<Artifact>,
}

/// Renders the report of a run, which need not have finished.
pub fn render_report(snapshot: &RunSnapshot) -> ReportPage {
    let snapshot = &paths::shorten_paths(snapshot);
    let blocks = describe_run(snapshot);
    let plan = &snapshot.plan;
    let title = format!(
        "optforge {}: {}, seed {}",
        plan.get_command_name(),
        plan.get_first_suite().name,
        plan.get_seed()
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if snapshot.running_time.is_some() { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                p.summary { (overview::write_overview(snapshot)) }
                @if let Some(time) = snapshot.running_time {
                    p.note {
                        "The run was in progress at " (humantime::format_rfc3339_seconds(time).to_string())
                        ". This page refreshes itself until it stops."
                    }
                }
                (render_html(&blocks))
            }
        }
    };
    ReportPage {
        html: page.into_string(),
        artifacts: render_artifacts(&blocks, snapshot.results.validation.as_ref()),
    }
}

fn describe_run(snapshot: &RunSnapshot) -> Vec<Block> {
    let results = &snapshot.results;
    let create_heading = |title: &str| Block::Heading(title.into());
    let mut blocks = summary::describe_conclusion(snapshot);
    blocks.extend(summary::describe_best_changes(snapshot));
    if let Some(best) = &snapshot.best {
        blocks.extend([
            create_heading("Equations"),
            Block::Equations(best.program.clone()),
        ]);
    }
    blocks.push(create_heading("Tasks"));
    blocks.extend(tasks::describe_tasks(snapshot));
    if let Some(result) = &results.validation {
        if !result.scaling.is_empty() {
            blocks.push(create_heading("Scaling"));
            blocks.push(Block::Text(
                "Each rung starts its tuning from the one below.".into(),
            ));
            blocks.push(Block::from_charts(scaling::plot_scaling(result)));
        }
        if result
            .task_results
            .iter()
            .any(|task_result| !task_result.horizons.is_empty())
        {
            blocks.push(create_heading("Test curves"));
            blocks.push(Block::Text(
                "The speed-ups are the horizontal distances between these curves.".into(),
            ));
            blocks.push(Block::from_charts(figures::plot_test_curves(result)));
        }
        if result
            .task_results
            .iter()
            .any(|task_result| !task_result.curve.is_empty())
        {
            blocks.push(create_heading("Learning curves"));
            blocks.push(Block::from_charts(figures::plot_learning_curves(result)));
        }
        blocks.push(create_heading("Validation"));
        blocks.extend(validation::describe_task_results(result));
        blocks.push(create_heading("Sensitivity to the step size"));
        blocks.push(Block::from_charts(figures::plot_sensitivity(result)));
    }
    if let Some(history) = &snapshot.search_history {
        blocks.push(create_heading("Search"));
        blocks.push(Block::from_charts(figures::plot_search(history)));
        blocks.extend(results.search.iter().flat_map(stages::describe_search));
    }
    for (title, file_stem, result) in [
        ("Funnel", "funnel", &results.funnel),
        (
            "Funnel, run separately",
            "separate-funnel",
            &results.separate_funnel,
        ),
    ] {
        if let Some(result) = result {
            blocks.push(create_heading(title));
            blocks.push(Block::from_charts(figures::plot_funnel(result, file_stem)));
            blocks.extend(stages::describe_funnel(result));
        }
    }
    if let Some(result) = &results.simplify {
        blocks.push(create_heading("Simplification"));
        blocks.extend(stages::describe_simplification(result));
    }
    blocks.push(create_heading("To reproduce it"));
    blocks.extend(reproduction::describe_reproduction(snapshot));
    blocks
}
