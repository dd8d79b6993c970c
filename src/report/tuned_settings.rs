//! Describes the constants that a validation tuned.

use super::blocks::Block;
use super::format::MISSING;
use crate::stages::validate::{TaskResult, ValidationResult};

/// Returns one table for each program, with one column for each task.
pub fn describe_tuned_settings(result: &ValidationResult) -> Vec<Block> {
    let introduction = Block::Text(
        "The constants of each program after its first tuning on each task. For a run, `optforge \
         export RUN --tuned TASK --program NAME --to torch` gives one of these programs."
            .into(),
    );
    let programs = (result.task_results).chunk_by(|a, b| a.program_name == b.program_name);
    std::iter::once(introduction)
        .chain(programs.map(create_table))
        .collect()
}

fn create_table(task_results: &[TaskResult]) -> Block {
    let task_names = task_results.iter().map(|result| result.task_name.clone());
    let header: Vec<String> = std::iter::once(task_results[0].program_name.clone())
        .chain(task_names)
        .collect();
    let mut rows: Vec<Vec<String>> = Vec::new();
    for (column_index, result) in (1..).zip(task_results) {
        for (name, value) in list_settings(result) {
            let row_index = rows
                .iter()
                .position(|row| row[0] == name)
                .unwrap_or(rows.len());
            if row_index == rows.len() {
                rows.push(vec![MISSING.into(); header.len()]);
                rows[row_index][0] = name;
            }
            rows[row_index][column_index] = value;
        }
    }
    rows.insert(0, header);
    let caption = format!(
        "The tuned settings of {} on each task.",
        task_results[0].program_name
    );
    Block::Table { rows, caption }
}

/// Returns the name and the value of each constant. Those without a name are numbered.
fn list_settings(result: &TaskResult) -> Vec<(String, String)> {
    let constants = dsl::parse(&result.tuned_source)
        .map_or_default(|program| dsl::transform::assign_descriptive_names(&program).constants());
    let mut unnamed_count = 0;
    let mut settings = Vec::new();
    for constant in constants
        .into_iter()
        .filter(dsl::Constant::is_hyperparameter)
    {
        let name = constant.name.unwrap_or_else(|| {
            unnamed_count += 1;
            format!("literal {unnamed_count}")
        });
        settings.push((name, format_value(constant.value)));
    }
    if let Some(schedule) = result.tuned_schedule {
        settings.push(("schedule".into(), schedule.to_string()));
    }
    settings
}

fn format_value(value: f32) -> String {
    if value == 0.0 || (1e-4..1e6).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}
