//! Properties that hold for every program, tested on random ones.

use crate::helpers::{compute_hash, compute_reparsed_hash, create_mutator, create_rng};
use crate::model::{FIRST_STEP_PREFIX_LENGTH, compute_compiled_updates};
use crate::reference::compute_reference_updates;
use optforge_dsl::analysis::{find_live_calls, infer_types};
use optforge_dsl::syntax::format_code;
use optforge_dsl::transform::{
    apply_all_identities, assign_descriptive_names, ensure_step_size, ensure_weight_decay,
    has_internal_step_size, list_bypasses, normalize_program, prune,
};
use optforge_dsl::{Func, Program, STEP_SIZE, build_program, builtin, parse};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::seq::SliceRandom;

/// A function set in which most functions affect the schedule of passes.
const MULTI_PASS_FUNCTIONS: &str = "+ - * / @ transpose interp if_matrix if_embedding if_first_step if_every row_mean col_mean \
     orthogonalize matrix_power refine_basis rms dot clip max fan_in";
/// The number of random programs among the ancestors, beside the built-ins.
const RANDOM_ANCESTOR_COUNT: usize = 8;

/// Generates descendants of built-in and of random programs. Half use `MULTI_PASS_FUNCTIONS`.
fn any_program() -> impl Strategy<Value = Program> {
    let ancestor_count = builtin::names().count() + RANDOM_ANCESTOR_COUNT;
    (any::<u64>(), 0..ancestor_count, 0..120, any::<bool>()).prop_map(
        |(seed, builtin_index, generation_count, is_multi_pass)| {
            let mut mutator = create_mutator();
            let rng = &mut create_rng(seed);
            if is_multi_pass {
                mutator.space.functions = MULTI_PASS_FUNCTIONS
                    .split(' ')
                    .filter_map(Func::from_name)
                    .collect();
            }
            let ancestor = match builtin::names().nth(builtin_index) {
                Some(name) => builtin::get_program(name).unwrap(),
                None => mutator.generate_random(rng).program,
            };
            (0..generation_count).fold(ancestor, |parent, generation| {
                if generation % 8 == 7 {
                    mutator.mutate_targeted(&parent, true, rng).program
                } else {
                    mutator.mutate(&parent, rng).program
                }
            })
        },
    )
}

/// Shuffles the states in the signature and in the `return` of the source of `program`.
fn permute_states(program: &Program, seed: u64) -> Program {
    let shuffle_list = |list: &str, first_state_index: usize| {
        let mut items: Vec<&str> = list.split(", ").collect();
        items[first_state_index..][..program.state_count()].shuffle(&mut create_rng(seed));
        items.join(", ")
    };
    let source = format_code(program);
    let (signature, rest) = source.split_once('\n').unwrap();
    let (body, results) = rest.trim_end().rsplit_once("return ").unwrap();
    parse(&format!(
        "{}\n{body}return {}",
        shuffle_list(signature, 2),
        shuffle_list(results, 1)
    ))
    .unwrap()
}

fn list_constant_bits(program: &Program) -> Vec<u32> {
    program
        .constants()
        .iter()
        .map(|constant| constant.value.to_bits())
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn compiled_updates_are_bit_identical_to_reference(program in any_program()) {
        let expected = compute_reference_updates(&program);
        prop_assert!(compute_compiled_updates(&program) == expected, "{program}");
    }

    #[test]
    fn pruning_normalizing_and_naming_preserve_updates(program in any_program()) {
        let expected = compute_reference_updates(&program);
        for transform in [prune, normalize_program, assign_descriptive_names] {
            let result = transform(&program);
            prop_assert!(compute_reference_updates(&result) == expected, "{program}{result}");
            prop_assert_eq!(compute_reparsed_hash(&result), compute_hash(&program));
            prop_assert_eq!(prune(&result).call_count(), result.call_count());
        }
    }

    #[test]
    fn equal_hashes_imply_identical_updates(parent in any_program(), seed: u64) {
        let mutator = create_mutator();
        let rng = &mut create_rng(seed);
        let equal_children: Vec<_> = std::iter::repeat_with(|| mutator.mutate(&parent, rng))
            .take(500)
            .filter(|child| child.graph.hash() == compute_hash(&parent))
            .take(3)
            .map(|child| child.program)
            .collect();
        prop_assert!(!equal_children.is_empty());
        let expected = compute_reference_updates(&parent);
        for child in equal_children {
            prop_assert!(compute_reference_updates(&child) == expected, "{parent}{child}");
        }
    }

    #[test]
    fn hash_ignores_the_order_of_states(program in any_program(), seed: u64) {
        let permuted = permute_states(&program, seed);
        prop_assert_eq!(compute_hash(&permuted), compute_hash(&program), "{}", permuted);
    }

    #[test]
    fn print_then_parse_round_trips(program in any_program()) {
        let parsed = parse(&program.to_string()).unwrap();
        prop_assert_eq!(parsed.to_string(), program.to_string());
        prop_assert!(parsed.functions().eq(program.functions()));
        prop_assert_eq!(infer_types(&parsed), infer_types(&program));
        prop_assert_eq!(list_constant_bits(&parsed), list_constant_bits(&program));
        prop_assert_eq!(compute_hash(&parsed), compute_hash(&program));
    }

    #[test]
    fn build_program_restores_program_from_parts(program in any_program()) {
        let transforms =
            [Program::clone, normalize_program, ensure_weight_decay, assign_descriptive_names];
        for transform in transforms {
            let original = transform(&program);
            let statements = original.statements().to_vec();
            let results = original.results().to_vec();
            let rebuilt =
                build_program(statements, results, original.state_count(), original.names().to_vec());
            let rebuilt = rebuilt.unwrap();
            prop_assert_eq!(rebuilt.statements(), original.statements());
            prop_assert_eq!(rebuilt.results(), original.results());
            prop_assert_eq!(rebuilt.names(), original.names());
            prop_assert_eq!(rebuilt.state_count(), original.state_count());
        }
    }

    #[test]
    fn identities_terminate_and_bypasses_are_valid_programs(program in any_program()) {
        let simplified = apply_all_identities(&program);
        prop_assert!(simplified.call_count() <= program.call_count());
        prop_assert_eq!(compute_reparsed_hash(&simplified), compute_hash(&simplified));
        for statement_index in find_live_calls(&simplified) {
            for bypass in list_bypasses(&simplified, statement_index) {
                let bypassed = bypass.program;
                prop_assert_eq!(compute_reparsed_hash(&bypassed), compute_hash(&bypassed));
            }
        }
    }

    #[test]
    fn doubling_step_size_doubles_first_update(program in any_program(), add_decay: bool) {
        prop_assume!(!has_internal_step_size(&program));
        let transform = if add_decay { ensure_weight_decay } else { ensure_step_size };
        let mut scaled = transform(&program);
        prop_assert_eq!(compute_reparsed_hash(&scaled), compute_hash(&scaled));
        let step_size = scaled.find_constant(STEP_SIZE).unwrap();
        scaled.set_constant(&step_size, step_size.value * 2.0);
        let original_bits = compute_reference_updates(&program);
        let scaled_bits = compute_reference_updates(&scaled);
        for index in 0..FIRST_STEP_PREFIX_LENGTH {
            let original_update = f32::from_bits(original_bits[index]);
            if (1e-25..1e25).contains(&original_update.abs()) {
                let ratio = f32::from_bits(scaled_bits[index]) / original_update;
                prop_assert!((ratio - 2.0).abs() < 1e-5, "{program}{scaled}");
            }
        }
    }

    #[test]
    fn parse_never_panics_on_corrupted_source(
        program in any_program(),
        offset: usize,
        deleted_length in 0..9usize,
        inserted_text in "[ -~\n−é]{0,4}",
    ) {
        let mut source = program.to_string();
        let start = offset % source.len();
        let end = (start + deleted_length).min(source.len());
        source.replace_range(start..end, &inserted_text);
        match parse(&source) {
            Ok(parsed) => prop_assert_eq!(compute_reparsed_hash(&parsed), compute_hash(&parsed)),
            Err(error) => prop_assert!(error.render("f.opt", &source).contains("f.opt:")),
        }
    }
}
