//! The command `inspect`.

use super::program_input::ProgramInput;
use crate::error::Result;
use crate::report::program::{
    describe_lineage, describe_scale, describe_similarity, diff_equations,
};
use crate::report::{Block, format_columns, render_text};
use crate::similarity::{Resemblance, ScaleProfile};
use crate::storage::Ancestor;
use dsl::analysis::{estimate_cost, infer_types};
use dsl::transform::prune;
use dsl::{Graph, Hazard, Liveness};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// The request of [`inspect`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InspectRequest {
    /// The program.
    pub program: ProgramInput,
    /// A program to compare its equations with.
    pub other: Option<ProgramInput>,
}

/// The report of [`inspect`].
#[derive(Debug, Serialize)]
pub struct InspectReport {
    /// The hash of what the program computes, in hexadecimal.
    pub hash: String,
    /// The number of calls.
    #[serde(rename = "statements")]
    pub statement_count: usize,
    /// The number of calls that reach the update.
    #[serde(rename = "live_statements")]
    pub live_statement_count: usize,
    /// The number of live state tensors.
    #[serde(rename = "state_tensors")]
    pub state_count: usize,
    /// The estimated cost of an update, relative to AdamW's.
    pub cost: f32,
    /// Its operations and memory on the reference model.
    #[serde(flatten)]
    pub scale: ScaleProfile,
    /// The source without dead lines.
    #[serde(rename = "pruned")]
    pub pruned_source: String,
    /// The whole source.
    #[serde(rename = "program")]
    pub source: String,
    /// The source with each line's type.
    #[serde(rename = "annotated")]
    pub annotated_source: String,
    /// The update rule as equations.
    #[serde(rename = "formula")]
    pub equations: Vec<String>,
    /// How it relates to the built-ins.
    #[serde(flatten)]
    pub resemblance: Resemblance,
    /// The lines that can leave their function's domain.
    pub hazards: Vec<Hazard>,
    /// The difference between the equations of the other program and of this one.
    pub difference: Option<Vec<String>>,
    /// For a program from a run, the mutations that led to it.
    pub lineage: Option<Vec<Ancestor>>,
}

/// Analyzes a program without training with it.
pub fn inspect(request: InspectRequest) -> Result<InspectReport> {
    let program = &request.program.program;
    let graph = Graph::new(program);
    let liveness = Liveness::new(program);
    let types = infer_types(program);
    let annotate_line = |index: usize| {
        let suffix = if liveness.statements[index] {
            ""
        } else {
            ", DEAD"
        };
        Some(format!("{}{suffix}", types[index]))
    };
    let pruned = prune(program);
    Ok(InspectReport {
        hash: graph.hash().to_string(),
        statement_count: program.call_count(),
        live_statement_count: pruned.call_count(),
        state_count: graph.state_count(),
        cost: estimate_cost(&graph),
        scale: ScaleProfile::new(program),
        pruned_source: pruned.to_string(),
        source: program.to_string(),
        annotated_source: dsl::syntax::format_with_comments(program, annotate_line),
        equations: dsl::export::format_equations(program),
        resemblance: Resemblance::new(program),
        hazards: dsl::find_hazards(program),
        difference: request
            .other
            .map(|other| diff_equations(&other.program, program)),
        lineage: request
            .program
            .open_run()?
            .map(|run| run.trace_lineage(program))
            .transpose()?,
    })
}

impl Display for InspectReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let create_listing = |title: &str, lines: &[String]| {
            Block::Code(format!("{title}\n{}", format_columns(lines.chunks(1))))
        };
        let properties = [
            [
                "statements".into(),
                format!(
                    "{}, of which {} live",
                    self.statement_count, self.live_statement_count
                ),
            ],
            ["state tensors".into(), self.state_count.to_string()],
            [
                "cost".into(),
                format!("{:.2} times AdamW's update (estimated)", self.cost),
            ],
            ["hash".into(), self.hash.clone()],
        ];
        let mut blocks = vec![
            Block::Code(self.annotated_source.clone()),
            create_listing(
                "Each step, where ' marks a state's new value:",
                &self.equations,
            ),
            Block::Code(format_columns(properties)),
            Block::Text(describe_scale(&self.scale)),
            Block::Text(describe_similarity(&self.resemblance)),
        ];
        blocks.push(if self.hazards.is_empty() {
            Block::Text("No line can leave its function's domain.".into())
        } else {
            let rows = self
                .hazards
                .iter()
                .map(|hazard| [hazard.expression.clone(), hazard.risk.clone()]);
            Block::from_rows(["may leave its domain", "how"], rows)
        });
        if let Some(lines) = &self.difference {
            blocks.push(create_listing(
                "Against the other program (-), this one (+) has:",
                lines,
            ));
        }
        if let Some(ancestors @ [_, ..]) = self.lineage.as_deref() {
            blocks.extend(describe_lineage(ancestors));
        }
        formatter.write_str(&render_text(&blocks))
    }
}
