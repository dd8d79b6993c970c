//! Ranks the published built-in optimizers by their similarity to a program.

use super::gradient_trace::{COMPARISON_TRACE, Update};
use super::recognition::{Recognition, recognize_builtin};
use crate::execution::map_concurrently;
use crate::program_text::get_builtin;
use dsl::{Graph, Program, TensorRole, builtin};
use serde::Serialize;

/// A retuned momentum does not make a new optimizer, so each built-in is tried with these factors.
const MOMENTUM_FACTORS: [f32; 3] = [1.0, 4.0, 0.3];
const MOMENTUM_CONSTANT_NAMES: [&str; 2] = ["rate1", "matrix_rate"];

/// How similar a program is to one built-in.
#[derive(Clone, Debug, Serialize)]
pub struct Similarity {
    /// The built-in's name.
    pub name: &'static str,
    /// The mean cosine between their updates. It is 1 if they differ only in scale.
    #[serde(rename = "similarity")]
    pub cosine: f64,
    /// The same on the hidden matrices, which hold nearly all weights of a large model.
    #[serde(rename = "on_matrices")]
    pub matrix_cosine: f64,
}

/// How a program relates to the built-ins.
#[derive(Clone, Debug, Serialize)]
pub struct Resemblance {
    /// The recognized built-in, then the most similar first. Empty if the program's updates are 0 or
    /// not finite.
    #[serde(rename = "resembles")]
    pub similarities: Vec<Similarity>,
    /// The built-in that the program is, if any.
    #[serde(rename = "essentially")]
    pub recognition: Option<Recognition>,
}

impl Resemblance {
    /// Compares `program` with the built-ins.
    pub fn new(program: &Program) -> Resemblance {
        let recognition = recognize_builtin(program);
        let find_recognized = |name: &str| {
            recognition
                .as_ref()
                .filter(|recognition| recognition.name == name)
        };
        let updates = COMPARISON_TRACE.compute_updates(&Graph::new(program), 1);
        let names: Vec<&str> = builtin::names()
            .filter(|name| {
                !builtin::DISCOVERED_NAMES.contains(name) || find_recognized(name).is_some()
            })
            .collect();
        let mut similarities = map_concurrently(&names, |name| {
            let builtin = find_recognized(name)
                .map_or_else(|| get_builtin(name), |known| known.program.clone());
            Ok(compare_with_builtin(&updates, name, &builtin))
        })
        .expect("no comparison fails");
        similarities.retain(|similarity| similarity.cosine.is_finite() && similarity.cosine != 0.0);
        similarities
            .sort_by(|a, b| (b.cosine + b.matrix_cosine).total_cmp(&(a.cosine + a.matrix_cosine)));
        similarities.sort_by_key(|similarity| find_recognized(similarity.name).is_none());
        Resemblance {
            similarities,
            recognition,
        }
    }
}

fn compare_with_builtin(updates: &[Update], name: &'static str, program: &Program) -> Similarity {
    let mut graphs =
        Vec::from(MOMENTUM_FACTORS.map(|factor| Graph::new(&scale_momentum(program, factor))));
    graphs.dedup_by_key(|graph| graph.hash());
    let mut best = Similarity {
        name,
        cosine: f64::NEG_INFINITY,
        matrix_cosine: f64::NEG_INFINITY,
    };
    for graph in &graphs {
        let mut cosine_sum = 0.0;
        let mut matrix_cosine_sum = 0.0;
        for (own, other) in updates
            .iter()
            .zip(COMPARISON_TRACE.compute_updates(graph, 1))
        {
            let mut total = DotProducts::default();
            for role in TensorRole::ALL {
                let products = DotProducts::compute(&own[role], &other[role]);
                if role == TensorRole::Matrix {
                    matrix_cosine_sum += products.compute_cosine();
                }
                total.add_products(products);
            }
            cosine_sum += total.compute_cosine();
        }
        let step_count = updates.len() as f64;
        best.cosine = best.cosine.max(cosine_sum / step_count);
        best.matrix_cosine = best.matrix_cosine.max(matrix_cosine_sum / step_count);
    }
    best
}

fn scale_momentum(program: &Program, factor: f32) -> Program {
    let mut program = program.clone();
    for name in MOMENTUM_CONSTANT_NAMES {
        if let Some(rate) = program.find_constant(name) {
            program.set_constant(&rate, (rate.value * factor).min(1.0));
        }
    }
    program
}

/// The dot products of two vectors `a` and `b`.
#[derive(Clone, Copy, Default)]
struct DotProducts {
    ab: f64,
    aa: f64,
    bb: f64,
}

impl DotProducts {
    /// The three sums are independent, so one pass takes about as long as one of them.
    fn compute(a: &[f32], b: &[f32]) -> DotProducts {
        let mut products = DotProducts::default();
        for (&a, &b) in std::iter::zip(a, b) {
            let (a, b) = (f64::from(a), f64::from(b));
            products.add_products(DotProducts {
                ab: a * b,
                aa: a * a,
                bb: b * b,
            });
        }
        products
    }

    fn add_products(&mut self, other: DotProducts) {
        self.ab += other.ab;
        self.aa += other.aa;
        self.bb += other.bb;
    }

    fn compute_cosine(self) -> f64 {
        self.ab / (self.aa * self.bb + f64::MIN_POSITIVE).sqrt()
    }
}
