//! A canonical order for any number of states, by partition refinement.
//!
//! All states start at zero, so two states whose new values are the same function of equivalent
//! states always hold equal values. Refinement finds these classes, and ranks them by the digests of
//! their new values. That takes at most one round for each state.

use super::value_numbering::NumberedProgram;
use crate::analysis::liveness::Liveness;
use crate::analysis::type_check::StateTypes;
use crate::ir::{MAX_STATE_COUNT, Program};

/// For each state of a program, its index in a graph. The entries of dead states are unused.
pub(super) type StateNumbering = [usize; MAX_STATE_COUNT];

/// Numbers the classes of equivalent live states from 0, independently of the order of the states.
pub(super) fn classify_states(
    program: &Program,
    liveness: &Liveness,
    state_types: &StateTypes,
) -> StateNumbering {
    let mut classes = rank_states(liveness, |state_index| {
        state_types[state_index].axes().map(|axis| axis as u8)
    });
    loop {
        let numbered = NumberedProgram::new(program, liveness, &classes);
        let refined = rank_states(liveness, |state_index| {
            let result = numbered.get_node(program.state_result(state_index));
            // The node decides equality. The digest makes the order independent of the program's.
            (
                classes[state_index],
                numbered.table.get_digest(result),
                result,
            )
        });
        if refined == classes {
            return classes;
        }
        classes = refined;
    }
}

/// Gives each live state the rank of its key among the distinct keys.
pub(super) fn rank_states<Key: Ord>(
    liveness: &Liveness,
    get_key: impl Fn(usize) -> Key,
) -> StateNumbering {
    let mut keys: Vec<Key> = liveness.state_indices().map(&get_key).collect();
    keys.sort();
    keys.dedup();
    let mut ranks = [0; MAX_STATE_COUNT];
    for state_index in liveness.state_indices() {
        let key = get_key(state_index);
        ranks[state_index] = keys.partition_point(|other| *other < key);
    }
    ranks
}
