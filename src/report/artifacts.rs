//! The files beside the HTML report: its figures as SVG, its tables and equations as LaTeX, its data
//! as CSV, and the files that repeat the run.

use super::blocks::Block;
use crate::stages::validate::{TaskResult, ValidationResult};
use dsl::export::{escape_latex, generate_latex};

/// A file that goes with a report.
pub struct Artifact {
    /// Its name, without a directory.
    pub file_name: String,
    /// Its text.
    pub contents: String,
}

pub(super) fn render_artifacts(
    blocks: &[Block],
    validation: Option<&ValidationResult>,
) -> Vec<Artifact> {
    let mut artifacts = Vec::new();
    let mut add_artifact = |file_name: String, contents: String| {
        artifacts.push(Artifact {
            file_name,
            contents,
        })
    };
    let mut table_count = 0;
    for block in blocks {
        match block {
            Block::Table { rows, .. } => {
                table_count += 1;
                add_artifact(format!("table-{table_count}.tex"), render_latex_table(rows));
            }
            Block::Figures(figures) => {
                for figure in figures {
                    add_artifact(format!("{}.svg", figure.name), figure.svg.clone());
                }
            }
            Block::Equations(program) => {
                add_artifact("equations.tex".into(), generate_latex(program))
            }
            Block::File { name, contents } => add_artifact(name.clone(), contents.clone()),
            Block::Heading(_) | Block::Text(_) | Block::Code(_) | Block::Diff(_) => {}
        }
    }
    if let Some(validation) = validation {
        let curve_header = ["step", "training_loss", "low", "high"];
        let trial_header = ["tuning", "trial", "constants", "schedule", "fitness"];
        add_artifact(
            "curves.csv".into(),
            render_csv(validation, curve_header, list_curve_rows),
        );
        add_artifact(
            "trials.csv".into(),
            render_csv(validation, trial_header, list_trial_rows),
        );
    }
    artifacts
}

fn render_latex_table(rows: &[Vec<String>]) -> String {
    let render_row = |row: &Vec<String>| {
        let cells: Vec<String> = row.iter().map(|cell| escape_latex(cell)).collect();
        cells.join(" & ") + " \\\\\n"
    };
    let alignment = "l".repeat(rows[0].len());
    let header = render_row(&rows[0]);
    let body: String = rows[1..].iter().map(render_row).collect();
    format!(
        "\\begin{{tabular}}{{{alignment}}}\n\\hline\n{header}\\hline\n{body}\\hline\n\\end{{tabular}}\n"
    )
}

/// A spreadsheet would evaluate a cell that starts like a formula.
fn escape_formula(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{text}")
    } else {
        text.into()
    }
}

/// Each row starts with the names of the task and the program.
fn render_csv<const N: usize>(
    validation: &ValidationResult,
    header: [&str; N],
    list_rows: fn(&TaskResult) -> Vec<[String; N]>,
) -> String {
    const INFALLIBLE: &str = "writing to memory does not fail";
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer
        .write_record(["task", "program"].iter().chain(&header))
        .expect(INFALLIBLE);
    for result in &validation.task_results {
        let names = [
            escape_formula(&result.task_name),
            escape_formula(&result.program_name),
        ];
        for row in list_rows(result) {
            writer
                .write_record(names.iter().chain(&row))
                .expect(INFALLIBLE);
        }
    }
    String::from_utf8(writer.into_inner().expect(INFALLIBLE)).expect("the cells are text")
}

fn list_curve_rows(result: &TaskResult) -> Vec<[String; 4]> {
    result
        .curve
        .iter()
        .map(|(step, loss)| {
            [*step, loss.mean, loss.low, loss.high].map(|number| number.to_string())
        })
        .collect()
}

fn list_trial_rows(result: &TaskResult) -> Vec<[String; 5]> {
    let mut rows = Vec::new();
    for (tuning_index, trials) in result.tunings.iter().enumerate() {
        for (trial_index, trial) in trials.iter().enumerate() {
            rows.push([
                (tuning_index + 1).to_string(),
                (trial_index + 1).to_string(),
                trial.constants.clone(),
                trial
                    .schedule
                    .map_or_default(|schedule| schedule.to_string()),
                trial.fitness.map_or_default(|fitness| fitness.to_string()),
            ]);
        }
    }
    rows
}
