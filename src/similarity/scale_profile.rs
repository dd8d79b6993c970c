//! What a program costs on a real model, and how its behaviour there differs from that on a proxy.

use super::gradient_trace::{COMPARISON_TRACE, COMPARISON_WIDTH, Update, compute_dot};
use dsl::analysis::{
    MAX_SQUARE_SIDE, REFERENCE_MODEL, REFERENCE_WIDTH, estimate_resources,
    find_oversized_reference_tensor, list_gpt_tensors,
};
use dsl::transform::{ModelGrowth, emulate_growth};
use dsl::{Graph, PerRole, Program, TensorRole, round_to_significant_digits};
use serde::Serialize;

/// A quantity is reported if it changes by more than this factor between a proxy and the reference
/// model.
const MAX_UNREPORTED_FACTOR: f64 = 2.0;
/// A step that is zero or not finite on the reference model counts with this absolute log ratio.
const MAX_LOG_RATIO: f64 = 20.0;
/// The characters of a proxy task's text.
const PROXY_VOCABULARY_SIZE: usize = 96;

/// A program on the reference model, a GPT of 124M parameters.
#[derive(Clone, Debug, Serialize)]
pub struct ScaleProfile {
    /// The floating-point operations of an average step, for each parameter.
    pub flops_per_parameter: f64,
    /// The float32 state for each parameter.
    pub state_bytes_per_parameter: f64,
    /// One sentence for each dependence on the model's size that the proxy tasks do not show.
    #[serde(rename = "size_dependence")]
    pub size_warnings: Vec<String>,
}

impl ScaleProfile {
    /// Analyzes `program`.
    pub fn new(program: &Program) -> ScaleProfile {
        let graph = Graph::new(program);
        let resources = estimate_resources(&graph, &REFERENCE_MODEL);
        let mut size_warnings = describe_step_changes(program, &graph);
        size_warnings.extend(describe_cost_growth(&graph, resources.flops_per_parameter));
        ScaleProfile {
            flops_per_parameter: resources.flops_per_parameter,
            state_bytes_per_parameter: resources.state_bytes_per_parameter,
            size_warnings,
        }
    }
}

fn describe_cost_growth(graph: &Graph, reference_flops: f64) -> Option<String> {
    if let Some(tensor) = find_oversized_reference_tensor(graph) {
        return Some(format!(
            "It cannot run there: for {} it needs a square matrix over the vocabulary, whose side of {} exceeds \
             the limit of {MAX_SQUARE_SIDE}.",
            tensor.role.description(),
            tensor.row_count,
        ));
    }
    let proxy = list_gpt_tensors(COMPARISON_WIDTH, 1, PROXY_VOCABULARY_SIZE, 16);
    let growth = reference_flops / estimate_resources(graph, &proxy).flops_per_parameter;
    (growth > MAX_UNREPORTED_FACTOR).then(|| {
        format!(
            "Its operations for each parameter grow with the width, to {} times those at width {COMPARISON_WIDTH}.",
            round_to_significant_digits(growth, 2)
        )
    })
}

/// Returns the mean over roles of the absolute log of the factor by which the steps of `program`
/// change from a proxy to the reference model.
pub fn measure_size_dependence(program: &Program) -> f64 {
    let ratios = measure_step_ratios(program, &Graph::new(program));
    let log_ratios = ratios
        .values()
        .map(|&ratio| libm::log(ratio).abs().min(MAX_LOG_RATIO));
    log_ratios.sum::<f64>() / TensorRole::ALL.len() as f64
}

/// Returns the norm of each role's updates on recorded gradients at an emulated larger size, over
/// that at their own size. It is 1 where the latter is 0 or not finite.
fn measure_step_ratios(program: &Program, graph: &Graph) -> PerRole<f64> {
    let reference_size: usize = REFERENCE_MODEL
        .iter()
        .map(|tensor| tensor.shape().element_count())
        .sum();
    let growth = ModelGrowth {
        width: (REFERENCE_WIDTH / COMPARISON_WIDTH) as f32,
        vocabulary_size: REFERENCE_MODEL[0].row_count as f32 / PROXY_VOCABULARY_SIZE as f32,
        parameter_count: reference_size as f32 / COMPARISON_TRACE.count_parameters() as f32,
    };
    let grown = Graph::new(&emulate_growth(program, growth));
    if grown.hash() == graph.hash() {
        return PerRole::from_fn(|_| 1.0);
    }
    let [small, large] = [graph, &grown].map(|graph| COMPARISON_TRACE.compute_updates(graph, 1));
    PerRole::from_fn(|role| {
        let sum_squares = |updates: &[Update]| {
            updates
                .iter()
                .map(|update| compute_dot(&update[role], &update[role]))
                .sum::<f64>()
        };
        let small_square = sum_squares(&small);
        if small_square.is_finite() && small_square > 0.0 {
            (sum_squares(&large) / small_square).sqrt()
        } else {
            1.0
        }
    })
}

fn describe_step_changes(program: &Program, graph: &Graph) -> Vec<String> {
    let ratios = measure_step_ratios(program, graph);
    let mut changes: Vec<(String, Vec<&str>)> = Vec::new();
    for role in TensorRole::ALL {
        let Some(change) = describe_ratio(ratios[role]) else {
            continue;
        };
        match changes.iter_mut().find(|(other, _)| *other == change) {
            Some((_, roles)) => roles.push(role.description()),
            None => changes.push((change, vec![role.description()])),
        }
    }
    let format_change = |(change, roles): (String, Vec<&str>)| {
        let tensors = if roles.len() == TensorRole::ALL.len() {
            "all tensors".into()
        } else {
            roles.join(", ")
        };
        format!("At the same step size, its steps are {change} on {tensors}.")
    };
    changes.into_iter().map(format_change).collect()
}

/// Describes the ratio of two norms, unless it is near 1.
fn describe_ratio(ratio: f64) -> Option<String> {
    let factor = ratio.max(ratio.recip());
    if !factor.is_finite() {
        return Some("zero or not finite".into());
    }
    let direction = if ratio > 1.0 { "larger" } else { "smaller" };
    (factor > MAX_UNREPORTED_FACTOR).then(|| {
        format!(
            "about {} times {direction} than on a proxy",
            round_to_significant_digits(factor, 1)
        )
    })
}
