//! Tests of the changes between a program and its start.

use crate::helpers::{compute_hash, create_mutator, create_rng};
use crate::reference::compute_reference_updates;
use optforge_dsl::difference::list_changes;
use optforge_dsl::transform::assign_descriptive_names;
use optforge_dsl::{Program, TensorRole, builtin, parse};

const ROW_NORMALIZATION: (&str, &str) = (
    "matrix_scale * orthogonal,",
    "matrix_scale * orthogonal / sqrt(row_mean(square(orthogonal))),",
);
const SIGNED_OUTPUT: (&str, &str) = (
    "average / sqrt(variance))",
    "if_output(sign(average), average / sqrt(variance)))",
);
const FASTER_VARIANCE: (&str, &str) = ("rate2 = 0.001", "rate2 = 0.01");

fn edit_muon(replacements: &[(&str, &str)]) -> Program {
    let source = builtin::get_source("muon").unwrap().to_owned();
    parse(
        &replacements
            .iter()
            .fold(source, |source, (old, new)| source.replace(old, new)),
    )
    .unwrap()
}

#[test]
fn each_change_has_its_roles_and_is_undone_alone() {
    let edits = [ROW_NORMALIZATION, SIGNED_OUTPUT, FASTER_VARIANCE];
    let changes = list_changes(&edit_muon(&[]), &edit_muon(&edits));
    let summaries = Vec::from_iter(
        changes
            .iter()
            .map(|change| (change.name.as_str(), &change.roles[..])),
    );
    assert_eq!(
        summaries,
        [
            ("direction", &[TensorRole::Matrix][..]),
            ("direction", &[TensorRole::Output]),
            ("constants", &TensorRole::ALL)
        ]
    );
    assert_eq!(
        changes[1].removed,
        ["direction = average / (sqrt(variance) + 1e-8)"]
    );
    assert_eq!(changes[1].added, ["direction = sign(average)"]);
    assert_eq!(changes[2].added, ["rate2 = 0.01"]);
    for (index, change) in changes.iter().enumerate() {
        let mut other_edits = edits.to_vec();
        other_edits.remove(index);
        let reverted = change.reverted.as_ref().unwrap();
        assert!(
            compute_reference_updates(reverted)
                == compute_reference_updates(&edit_muon(&other_edits)),
            "{reverted}"
        );
    }
}

#[test]
fn other_names_and_named_literals_are_no_change() {
    for name in builtin::names() {
        let program = builtin::get_program(name).unwrap();
        let changes = list_changes(&program, &assign_descriptive_names(&program));
        assert!(changes.is_empty(), "{name}: {changes:?}");
    }
}

#[test]
fn a_single_change_by_mutation_reverts_to_the_updates_of_the_start() {
    let mutator = create_mutator();
    let mut reverted_count = 0;
    for seed in 0..300 {
        let rng = &mut create_rng(seed);
        let start = builtin::get_program(["muon", "ademamix", "lion"][seed as usize % 3]).unwrap();
        let child = match seed % 5 {
            0 => mutator.graft_block(&start, rng),
            _ => mutator.mutate_targeted(&start, true, rng),
        };
        let changes = list_changes(&start, &child.program);
        if let [change] = &changes[..]
            && let Some(reverted) = &change.reverted
        {
            let is_equal = compute_hash(reverted) == compute_hash(&start)
                || compute_reference_updates(reverted) == compute_reference_updates(&start);
            assert!(is_equal, "{}{reverted}", child.program);
            reverted_count += 1;
        }
    }
    assert!(reverted_count > 150, "{reverted_count}");
}
