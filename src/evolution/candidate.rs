//! A program that competes at the end of a round.

use super::config::EvolutionConfig;
use super::population::Member;
use crate::similarity::measure_size_dependence;
use crate::statistics::{Evaluation, Rank};
use dsl::transform::{apply_all_identities, normalize_program};
use dsl::{Graph, Program, ProgramHash, SearchSpace};

#[derive(Clone)]
pub(super) struct Candidate {
    /// The hash of the program that it was derived from.
    pub origin: ProgramHash,
    pub program: Program,
    /// On the proxy tasks.
    pub evaluation: Evaluation,
    /// On their larger versions.
    pub larger_evaluation: Evaluation,
    /// For its length, and for the dependence of its steps on the model's size.
    penalty: f64,
}

impl Candidate {
    pub fn new(origin: ProgramHash, program: Program, config: &EvolutionConfig) -> Candidate {
        let mut penalty = config.length_penalty * program.call_count() as f64;
        if config.size_penalty > 0.0 {
            penalty += config.size_penalty * measure_size_dependence(&program);
        }
        Candidate {
            origin,
            program,
            evaluation: Evaluation::default(),
            larger_evaluation: Evaluation::default(),
            penalty,
        }
    }

    /// Normalizes a genome. Mutation accumulates dead lines and constant factors, which would soon
    /// reach the limit on lines.
    pub fn from_member(member: &Member, space: &SearchSpace, config: &EvolutionConfig) -> Self {
        let genome = &*member.genome;
        let rewritten = apply_all_identities(genome);
        let is_in_space = is_variant_in_space(&rewritten, genome, space);
        let program = normalize_program(if is_in_space { &rewritten } else { genome });
        Candidate::new(member.hash, program, config)
    }

    pub fn compute_hash(&self) -> ProgramHash {
        Graph::new(&self.program).hash()
    }

    /// Only candidates with samples of the same tasks and seeds are comparable.
    fn compute_rank(&self) -> Rank {
        let evaluations = [&self.evaluation, &self.larger_evaluation];
        Rank::from_samples(evaluations.into_iter().flat_map(Evaluation::iter_samples))
            .with_penalty(self.penalty)
    }
}

/// Whether `variant` meets the limits of a child of `original`, and calls only the functions of
/// `space` or of `original`.
pub(super) fn is_variant_in_space(
    variant: &Program,
    original: &Program,
    space: &SearchSpace,
) -> bool {
    let is_allowed = |function| {
        space.functions.contains(&function) || original.functions().any(|own| own == function)
    };
    variant.functions().all(is_allowed) && space.allows_child(&Graph::new(variant), original)
}

/// Sorts `candidates` by ascending rank.
pub(super) fn sort_candidates(candidates: &mut [Candidate]) {
    candidates.sort_by(|a, b| a.compute_rank().total_cmp(&b.compute_rank()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn normalization_inserts_no_excluded_function() {
        let member = Member {
            genome: Arc::new(dsl::parse("def train(w, g, v, lr): return g / abs(g), v").unwrap()),
            hash: ProgramHash([0; 16]),
            penalized_fitness: None,
        };
        let count_calls = |excluded_functions: Vec<String>| {
            let config = EvolutionConfig {
                excluded_functions,
                ..EvolutionConfig::default()
            };
            Candidate::from_member(&member, &config.build_space().unwrap(), &config)
                .program
                .call_count()
        };
        assert_eq!([vec![], vec!["sign".into()]].map(count_calls), [1, 2]);
    }
}
