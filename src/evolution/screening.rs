//! Runs a child for a few steps on recorded gradients, at about 1% of the cost of training it.
//! That rejects broken children, and sets the scale factor of a mutation.

use crate::similarity::{GradientTrace, Update, compute_dot};
use dsl::transform::{TrainingOption, tune_constant};
use dsl::{Func, Graph, Mutant, Program, ProgramHash, STEP_SIZE, ScaleTarget, TensorRole};
use std::collections::HashMap;

/// A scale factor is accepted when the log of its error is below this.
const LOG_SCALE_TOLERANCE: f64 = 0.15;
const MAX_LOG_SCALE: f64 = 40.0;
const MAX_SECANT_STEP_COUNT: usize = 3;
/// A scale factor with a smaller slope, in log space, has no effect and is left unchanged.
const MIN_SECANT_SLOPE: f64 = 0.05;
/// A child is rejected if the log of its update's norm over its parent's is not within this.
const MAX_LOG_NORM_RATIO: f64 = 1.5;
/// A child is rejected if the cosine similarity of its update and its parent's is at most this.
const MIN_COSINE: f64 = 0.1;
/// The limit on the `relative_change` of an update that counts as similar.
const MAX_SIMILAR_CHANGE: f64 = 0.9;
const MAX_CACHED_PARENT_COUNT: usize = 2000;
const STEP_INTERVAL: usize = 4;

/// The roles whose entries are compared together, for programs that have only `if_matrix`.
const MATRICES_AND_OTHERS: &[&[TensorRole]] = &[
    &[TensorRole::Output, TensorRole::Vector],
    &[TensorRole::Matrix],
];
const SEPARATE_ROLES: &[&[TensorRole]] = &[
    &[TensorRole::Matrix],
    &[TensorRole::Embedding],
    &[TensorRole::Output],
    &[TensorRole::Vector],
];

/// Each probe is recorded when a child first needs it.
#[derive(Default)]
pub(super) struct Screener {
    /// For programs that treat all tensors but hidden matrices alike. It needs no embedding.
    two_role_probe: Option<Probe>,
    four_role_probe: Option<Probe>,
}

struct Probe {
    trace: GradientTrace,
    role_groups: &'static [&'static [TensorRole]],
    /// A cache, which does not affect any result.
    parent_updates: HashMap<ProgramHash, Update>,
}

impl Probe {
    fn record(has_embedding: bool) -> Probe {
        let trace = GradientTrace::record("mnist1d", &[8, 8], 12);
        let (trace, role_groups) = if has_embedding {
            (trace.with_embedding(), SEPARATE_ROLES)
        } else {
            (trace, MATRICES_AND_OTHERS)
        };
        Probe {
            trace,
            role_groups,
            parent_updates: HashMap::new(),
        }
    }

    fn get_parent_update(
        &mut self,
        hash: ProgramHash,
        parent: &Program,
    ) -> (&GradientTrace, &Update) {
        if self.parent_updates.len() > MAX_CACHED_PARENT_COUNT {
            self.parent_updates.clear();
        }
        let update = (self.parent_updates.entry(hash))
            .or_insert_with(|| compute_update(&self.trace, &Graph::new(parent)));
        (&self.trace, update)
    }
}

/// A child's update relative to its parent's.
#[derive(Clone, Copy)]
struct UpdateComparison {
    log_norm_ratio: f64,
    /// The norm of the difference, over the norm of the parent's update.
    relative_change: f64,
    cosine: f64,
}

impl Screener {
    fn select_probe(&mut self, child: &Program, parent: &Program) -> &mut Probe {
        let mut functions = child.functions().chain(parent.functions());
        if functions.any(|function| matches!(function, Func::IF_EMBEDDING | Func::IF_OUTPUT)) {
            self.four_role_probe
                .get_or_insert_with(|| Probe::record(true))
        } else {
            self.two_role_probe
                .get_or_insert_with(|| Probe::record(false))
        }
    }

    /// Whether the updates of `child` and `parent` differ by less than `MAX_SIMILAR_CHANGE`.
    pub fn has_similar_update(&mut self, child: &Program, parent: &Program) -> bool {
        let probe = self.select_probe(child, parent);
        let role_groups = probe.role_groups;
        let (trace, parent_update) = probe.get_parent_update(Graph::new(parent).hash(), parent);
        let update = compute_update(trace, &Graph::new(child));
        compare_updates(&update, parent_update, role_groups)
            .is_some_and(|comparison| comparison.relative_change < MAX_SIMILAR_CHANGE)
    }

    /// Whether the update of `program` is finite, and not 0 for any group of roles.
    pub fn has_valid_update(&mut self, program: &Program) -> bool {
        let probe = self.select_probe(program, program);
        let update = compute_update(&probe.trace, &Graph::new(program));
        compare_updates(&update, &update, probe.role_groups).is_some()
    }

    /// Returns the child as it should be trained, or `None` if it is rejected.
    pub fn screen_child(
        &mut self,
        child: &Mutant,
        parent_hash: ProgramHash,
        parent: &Program,
        rescales: bool,
    ) -> Option<Mutant> {
        let probe = self.select_probe(&child.program, parent);
        let role_groups = probe.role_groups;
        let (trace, parent_update) = probe.get_parent_update(parent_hash, parent);
        let compare = |mutant: &Mutant| {
            compare_updates(
                &compute_update(trace, &mutant.graph),
                parent_update,
                role_groups,
            )
        };
        let mut best = child.with_scale_factor(1.0);
        // If the parent is broken, any child may be an improvement.
        if compare_updates(parent_update, parent_update, role_groups).is_none() {
            return Some(best);
        }
        let mut comparison = compare(&best)?;
        if rescales && let Some(parameter) = child.scale_parameter {
            let compute_log_error = |comparison: UpdateComparison| match parameter.target {
                ScaleTarget::SameNorm => comparison.log_norm_ratio,
                ScaleTarget::RelativeChange(fraction) => {
                    libm::log(comparison.relative_change / f64::from(fraction))
                }
            };
            // The secant method, on the log of the scale factor.
            let mut log_scale = 0.0;
            let mut slope = 1.0;
            for _ in 0..MAX_SECANT_STEP_COUNT {
                let log_error = compute_log_error(comparison);
                let next_log_scale = log_scale - log_error / slope;
                if log_error.abs() < LOG_SCALE_TOLERANCE
                    || !(-MAX_LOG_SCALE..MAX_LOG_SCALE).contains(&next_log_scale)
                {
                    break;
                }
                let scaled = child.with_scale_factor(dsl::round_to_significant_digits(
                    libm::exp(next_log_scale),
                    2,
                ) as f32);
                let Some(next_comparison) = compare(&scaled) else {
                    break;
                };
                slope =
                    (compute_log_error(next_comparison) - log_error) / (next_log_scale - log_scale);
                if slope.abs() < MIN_SECANT_SLOPE {
                    break;
                }
                best = scaled;
                comparison = next_comparison;
                log_scale = next_log_scale;
            }
        }
        let is_accepted =
            comparison.log_norm_ratio.abs() < MAX_LOG_NORM_RATIO && comparison.cosine > MIN_COSINE;
        if is_accepted && rescales && child.scale_parameter.is_some() {
            let update = compute_update(trace, &best.graph);
            restore_role_norms(&mut best.program, &update, parent_update);
            best.graph = Graph::new(&best.program);
        }
        is_accepted.then_some(best)
    }
}

/// Sets the role factors that `child` has, so that each role's update has the norm of the parent's.
/// A mutation then cannot gain as a change of one role's step size.
fn restore_role_norms(child: &mut Program, update: &Update, parent_update: &Update) {
    let compute_correction = |role| {
        let log_ratio = compare_entries(update, parent_update, &[role])
            .map_or(0.0, |comparison| comparison.log_norm_ratio);
        if log_ratio.abs() < LOG_SCALE_TOLERANCE {
            1.0
        } else {
            libm::exp(-log_ratio)
        }
    };
    let factors = TrainingOption::FACTOR_ROLES
        .map(|role| child.find_constant(&TrainingOption::StepFactor(role).format_name()));
    // The step size acts on all roles, so it changes only if each other role has a factor.
    let step_size = if factors.iter().all(Option::is_some) {
        child.find_constant(STEP_SIZE)
    } else {
        None
    };
    let matrix_correction = match step_size {
        Some(_) => compute_correction(TensorRole::Matrix),
        None => 1.0,
    };
    let corrections =
        TrainingOption::FACTOR_ROLES.map(|role| compute_correction(role) / matrix_correction);
    for (constant, correction) in
        std::iter::zip(factors, corrections).chain([(step_size, matrix_correction)])
    {
        let Some(constant) = constant else {
            continue;
        };
        let value =
            dsl::round_to_significant_digits(f64::from(constant.value) * correction, 3) as f32;
        if correction != 1.0 && value.is_normal() {
            tune_constant(child, &constant, value);
        }
    }
}

fn compute_update(trace: &GradientTrace, graph: &Graph) -> Update {
    trace.concatenate_updates(graph, STEP_INTERVAL)
}

/// Returns each measure on the group of roles where it is worst, or `None` if the child's update
/// is not finite or is 0 on any group.
fn compare_updates(
    child: &Update,
    parent: &Update,
    role_groups: &[&[TensorRole]],
) -> Option<UpdateComparison> {
    let mut comparisons = role_groups
        .iter()
        .map(|roles| compare_entries(child, parent, roles));
    let mut worst = comparisons.next()??;
    for comparison in comparisons {
        let comparison = comparison?;
        if comparison.log_norm_ratio.abs() >= worst.log_norm_ratio.abs() {
            worst.log_norm_ratio = comparison.log_norm_ratio;
        }
        worst.relative_change = worst.relative_change.max(comparison.relative_change);
        worst.cosine = worst.cosine.min(comparison.cosine);
    }
    Some(worst)
}

fn compare_entries(
    child: &Update,
    parent: &Update,
    roles: &[TensorRole],
) -> Option<UpdateComparison> {
    let sum_products = |a: &Update, b: &Update| {
        roles
            .iter()
            .map(|&role| compute_dot(&a[role], &b[role]))
            .sum::<f64>()
    };
    let child_square = sum_products(child, child);
    let parent_square = sum_products(parent, parent);
    let product = sum_products(child, parent);
    let log_norm_ratio = libm::log(child_square / parent_square) / 2.0;
    log_norm_ratio.is_finite().then(|| UpdateComparison {
        log_norm_ratio,
        relative_change: ((child_square + parent_square - 2.0 * product).max(0.0) / parent_square)
            .sqrt(),
        cosine: product / (child_square * parent_square).sqrt(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evolution::config::EvolutionConfig;
    use crate::program_text::get_builtin;
    use dsl::Mutator;

    /// Returns the fraction of children that pass, and keep their parent's norm on other gradients.
    fn measure_norm_preservation(rescales: bool) -> f64 {
        let parent = get_builtin("adamw");
        let parent_graph = Graph::new(&parent);
        let other_trace = GradientTrace::record("mnist1d", &[12], 12);
        let compute_norm = |graph: &Graph| {
            let updates = other_trace.compute_updates(graph, 1);
            let parts = updates.iter().flat_map(Update::values);
            parts
                .map(|entries| compute_dot(entries, entries))
                .sum::<f64>()
                .sqrt()
        };
        let mutator = Mutator {
            space: EvolutionConfig::default().build_space().unwrap(),
        };
        let rng = &mut proxy_tasks::rng::create_rng("test", &[]);
        let mut screener = Screener::default();
        let norm_ratios: Vec<Option<f64>> = (0..600)
            .map(|_| mutator.mutate_targeted(&parent, true, rng))
            .filter(|child| child.scale_parameter.is_some())
            .map(|child| {
                let screened =
                    screener.screen_child(&child, parent_graph.hash(), &parent, rescales)?;
                Some(compute_norm(&screened.graph) / compute_norm(&parent_graph))
            })
            .collect();
        let preserved = norm_ratios
            .iter()
            .flatten()
            .filter(|ratio| (0.7..1.4).contains(*ratio));
        preserved.count() as f64 / norm_ratios.len() as f64
    }

    #[test]
    fn rescaling_increases_the_fraction_of_children_with_the_parent_norm() {
        let [with, without] = [true, false].map(measure_norm_preservation);
        assert!(with > without + 0.1, "{with} {without}");
    }

    #[test]
    fn role_factors_restore_the_norm_of_each_role() {
        let create_program = |scales: [f32; 4]| {
            let [matrix, embedding, output, vector] = scales;
            dsl::parse(&format!(
                "def train(w, g, v, lr):
                step_size = 0.01
                embedding_step_factor = 2
                output_step_factor = 3
                vector_step_factor = 4
                factor = if_matrix(1, if_embedding(embedding_step_factor, if_output(output_step_factor, vector_step_factor)))
                scale = if_matrix({matrix}, if_embedding({embedding}, if_output({output}, {vector})))
                return sign(g) * scale * factor * step_size, v"
            ))
            .unwrap()
        };
        let trace = Probe::record(true).trace;
        let mut child = create_program([2.0, 0.5, 1.0, 4.0]);
        let [update, parent_update] = [&child, &create_program([1.0; 4])]
            .map(|program| compute_update(&trace, &Graph::new(program)));
        restore_role_norms(&mut child, &update, &parent_update);

        let values = Vec::from_iter(child.constants()[..4].iter().map(|constant| constant.value));
        assert_eq!(values, [0.005, 8.0, 6.0, 2.0]);
    }

    #[test]
    fn broken_children_are_rejected_unless_the_parent_is_broken() {
        let create_mutant = |update: &str| {
            let program =
                dsl::parse(&format!("def train(w, g, v, lr): return {update}, v")).unwrap();
            Mutant {
                graph: Graph::new(&program),
                program,
                mutation: dsl::Mutation::Wrap,
                live_call_count: 1,
                scale_parameter: None,
            }
        };
        let is_accepted = |child: &str, parent: &str| {
            let parent: Mutant = create_mutant(parent);
            Screener::default()
                .screen_child(
                    &create_mutant(child),
                    parent.graph.hash(),
                    &parent.program,
                    true,
                )
                .is_some()
        };
        assert_eq!(
            ["tanh(g)", "-g", "0 * g", "100 * g", "arccosh(g)"]
                .map(|child| is_accepted(child, "1 * g")),
            [true, false, false, false, false]
        );
        assert!(is_accepted("100 * g", "arccosh(g)"));
        for selector in ["if_matrix", "if_embedding", "if_output"] {
            let children =
                ["tanh(g)", "-g", "100 * g"].map(|branch| format!("{selector}({branch}, g)"));
            let verdicts = children.each_ref().map(|child| is_accepted(child, "1 * g"));
            assert_eq!(verdicts, [true, false, false], "{selector}");
        }
    }
}
