//! Tests of the mutator.

use crate::helpers::{compute_hash, create_mutator, create_rng, parse_body};
use crate::model::create_tensor;
use optforge_dsl::analysis::{
    REFERENCE_MODEL, estimate_cost, estimate_resources, find_oversized_reference_tensor,
};
use optforge_dsl::syntax::format_code;
use optforge_dsl::transform::{has_internal_step_size, prune};
use optforge_dsl::{Func, Mutant, Mutation, Mutator, SearchSpace, TensorRole, builtin};
use std::collections::HashSet;

#[test]
fn mutate_stays_in_search_space_and_keeps_dead_statements() {
    let function_names = ["+", "*", "sign", "interp", "exp"].map(String::from);
    let space = SearchSpace {
        functions: SearchSpace::resolve_function_names(&function_names).unwrap(),
        max_state_count: 1,
        max_cost: 0.9,
        max_statement_count: 20,
        ..create_mutator().space
    };
    let mutator = Mutator { space };
    let rng = &mut create_rng(1);
    let mut parent = builtin::get_program("lion").unwrap();
    let mut mutations = Vec::new();
    let mut max_dead_call_count = 0;
    for _ in 0..5000 {
        let child = mutator.mutate(&parent, rng);
        let statement_count = child.program.statements().len();
        let expected_count = match child.mutation {
            Mutation::Insert => parent.statements().len() + 1,
            Mutation::Delete => parent.statements().len() - 1,
            _ => parent.statements().len(),
        };
        assert_eq!(statement_count, expected_count);
        assert!(statement_count <= 20);
        assert!(mutator.space.contains_functions_of(&child.program));
        assert!(child.graph.state_count() <= 1);
        assert!(estimate_cost(&child.graph) <= 0.9);
        let dead_call_count = child.program.call_count() - child.live_call_count;
        max_dead_call_count = max_dead_call_count.max(dead_call_count);
        mutations.push(child.mutation);
        parent = child.program;
    }
    assert!(max_dead_call_count > 10);
    for expected in [
        Mutation::Insert,
        Mutation::Delete,
        Mutation::Argument,
        Mutation::Constant,
    ] {
        assert!(mutations.contains(&expected), "{expected:?}");
    }
}

#[test]
fn mutate_constant_resamples_or_rescales_with_standard_normals() {
    let mutator = create_mutator();
    let rng = &mut create_rng(2);
    let parent = parse_body("update = g * 1e-20");
    let values =
        (0..20_000).map(|_| mutator.mutate_constant(&parent, rng).program.constants()[0].value);
    let (rescaled, resampled): (Vec<f32>, Vec<f32>) = values.partition(|value| value.abs() < 1e-15);
    let exponents = rescaled
        .iter()
        .map(|value| (value / 1e-20).log2())
        .collect();
    for samples in [exponents, resampled] {
        let compute_moment = |order| {
            samples
                .iter()
                .map(|sample: &f32| sample.powi(order))
                .sum::<f32>()
                / samples.len() as f32
        };
        assert!(compute_moment(1).abs() < 0.05);
        assert!((compute_moment(2) - 1.0).abs() < 0.05);
    }
}

#[test]
fn mutator_returns_parent_when_no_child_is_valid() {
    let parent = parse_body("update = g * lr");
    let child = create_mutator().mutate_constant(&parent, &mut create_rng(3));
    assert_eq!(child.mutation, Mutation::None);
    assert_eq!(child.program, parent);
}

#[test]
fn mutate_targeted_changes_hash_and_stays_in_search_space() {
    let mut mutator = create_mutator();
    let rng = &mut create_rng(4);
    let parent = builtin::get_program("lion").unwrap();
    let children: Vec<_> = (0..2000)
        .map(|_| mutator.mutate_targeted(&parent, true, rng))
        .collect();
    let mutation_names: HashSet<&str> =
        children.iter().map(|child| child.mutation.name()).collect();
    assert_eq!(mutation_names.len(), 13, "{mutation_names:?}");
    let unchanged_count = children
        .iter()
        .filter(|child| child.with_scale_factor(1.0).graph.hash() == compute_hash(&parent))
        .count();
    assert!(unchanged_count < 20);

    mutator.space.functions = SearchSpace::resolve_function_names(&["paper".into()]).unwrap();
    mutator.space.allows_evaluation_weights = false;
    mutator.space.max_state_count = 1;
    mutator.space.max_statement_count = parent.statements().len() + 3;
    for _ in 0..2000 {
        let child = mutator.mutate_targeted(&parent, true, rng);
        assert!(mutator.space.contains_functions_of(&child.program));
        assert!(child.graph.state_count() <= 1);
        assert!(child.program.statements().len() <= mutator.space.max_statement_count);
    }
}

/// A run is reproducible only if each operator keeps the number and order of its random draws.
#[test]
fn seeded_lineage_keeps_its_hash() {
    let mut mutator = create_mutator();
    // Functions that are added later must not change the lineage.
    mutator.space.functions.truncate(53);
    mutator.space.allows_evaluation_weights = false;
    mutator.space.max_state_count = 2;
    mutator.space.max_statement_count = 50;
    let rng = &mut create_rng(5);
    let mut hasher = blake3::Hasher::new();
    for _ in 0..20 {
        let mut program = mutator.generate_random(rng).program;
        for _ in 0..20 {
            program = mutator.mutate(&program, rng).program;
            program = mutator.mutate_without_insertion(&program, rng).program;
            program = mutator.mutate_targeted(&program, true, rng).program;
            program = mutator.mutate_constant(&program, rng).program;
            hasher.update(format_code(&program).as_bytes());
        }
    }
    assert_eq!(&hasher.finalize().to_hex()[..16], "fc6fbd52cd23c8d3");
}

/// Returns 100 lineages of 30 descendants of Muon.
fn generate_descendants(mutator: &Mutator) -> Vec<Mutant> {
    let rng = &mut create_rng(6);
    let mut descendants = Vec::new();
    for _ in 0..100 {
        let mut parent = builtin::get_program("muon").unwrap();
        for generation in 0..30 {
            let child = match generation % 3 {
                0 => mutator.mutate_targeted(&parent, true, rng),
                _ => mutator.mutate(&parent, rng),
            };
            parent = child.program.clone();
            descendants.push(child);
        }
    }
    descendants
}

#[test]
fn extended_set_reaches_every_function_but_progress_and_fits_the_reference_model() {
    let mut mutator = create_mutator();
    mutator.space.functions = SearchSpace::resolve_function_names(&["extended".into()]).unwrap();
    mutator.space.allows_evaluation_weights = false;
    let descendants = generate_descendants(&mutator);
    let functions: HashSet<Func> = descendants
        .iter()
        .flat_map(|child| child.program.functions())
        .collect();
    assert_eq!(
        Func::all()
            .filter(|func| !functions.contains(func))
            .collect::<Vec<_>>(),
        [Func::PROGRESS]
    );
    assert!(
        descendants
            .iter()
            .any(|child| child.graph.state_count() > 3)
    );
    for child in &descendants {
        assert_eq!(
            find_oversized_reference_tensor(&child.graph),
            None,
            "{}",
            child.program
        );
        assert_eq!(child.program.evaluation_result(), None);
        assert!(!has_internal_step_size(&child.program), "{}", child.program);
    }
}

#[test]
fn memory_limit_and_wide_tasks_restrict_mutants() {
    let mut mutator = create_mutator();
    mutator.space.max_state_bytes = Some(8.0);
    mutator.space.max_cost = 150.0;
    mutator.space.task_models = vec![vec![create_tensor(4000, 4000, TensorRole::Matrix)]];
    for child in generate_descendants(&mutator) {
        assert!(
            estimate_resources(&child.graph, &REFERENCE_MODEL).state_bytes_per_parameter <= 8.0
        );
        let live = prune(&child.program);
        let is_decomposed = child.mutation == Mutation::Precondition
            && live.functions().any(|func| func == Func::MATRIX_POWER);
        let flops =
            estimate_resources(&child.graph, &mutator.space.task_models[0]).flops_per_parameter;
        // Muon takes 30 * 4000, and a decomposition would add 11 * 4000.
        assert!(!is_decomposed || flops < 35.0 * 4000.0, "{live}");
    }
}

#[test]
fn step_size_keeps_its_name_exactly_while_it_is_a_factor_of_the_update() {
    let mutator = create_mutator();
    let rng = &mut create_rng(7);
    let start = parse_body("step_size = 0.5; x = g * lr; update = x * step_size");
    let is_displaced = |child: &Mutant| prune(&child.program).find_constant("scale").is_some();
    let mut children = std::iter::repeat_with(|| mutator.mutate(&start, rng)).take(1000);
    let displaced = children.find(is_displaced).unwrap().program;
    assert!(
        displaced.find_constant("step_size").is_none(),
        "{displaced}"
    );
    let mut children = std::iter::repeat_with(|| mutator.mutate(&displaced, rng)).take(1000);
    let restored = children
        .find(|child| child.graph.hash() == compute_hash(&start))
        .unwrap()
        .program;
    assert!(restored.find_constant("step_size").is_some(), "{restored}");
}
