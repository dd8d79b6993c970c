//! The kinds of mutation, and their stable names.

use crate::ir::IrError;
use serde::{Deserialize, Serialize};

macro_rules! mutations {
    ($($(#[$attribute:meta])* $variant:ident = $name:literal,)*) => {
        /// The kind of change that produced a mutant.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Mutation {
            $($(#[$attribute])* $variant,)*
        }

        impl Mutation {
            /// Every variant.
            pub const ALL: [Mutation; [$($name),*].len()] = [$(Mutation::$variant),*];

            /// Returns the stable name that runs store and reports show.
            pub fn name(self) -> &'static str {
                match self {
                    $(Mutation::$variant => $name,)*
                }
            }
        }
    };
}

mutations! {
    /// Inserts a random statement.
    Insert = "insert",
    /// Deletes a statement.
    Delete = "delete",
    /// Replaces an argument.
    Argument = "argument",
    /// Rescales or resamples a literal.
    Constant = "constant",
    /// Passes a live value through a new call.
    Wrap = "wrap",
    /// Replaces a live call with one of its arguments.
    Bypass = "bypass",
    /// Replaces the function of a live call.
    Swap = "swap",
    /// Adds a multiple of another value to a live value.
    Blend = "blend",
    /// Divides or multiplies a live value by a measure of magnitude.
    #[serde(rename = "Normalise")]
    Normalize = "normalise",
    /// Scales a live value according to whether its sign agrees with that of another value.
    Gate = "gate",
    /// Keeps a moving average in an unused state.
    Average = "average",
    /// Gives a literal different values in the two branches of a selector by role.
    Split = "split",
    /// Multiplies a live value by a power of a moving average of Gram matrices.
    Precondition = "precondition",
    /// Takes the sign of a live value in the eigenbasis of a moving average of Gram matrices.
    Rotate = "rotate",
    /// Returns a moving average of the weights as the evaluation weights.
    AverageWeights = "average_weights",
    /// Passes a live value through a block of a known optimizer.
    Graft = "graft",
    /// Takes the definition of a named value from another program.
    Crossover = "crossover",
    /// A program from a user's proposer.
    Proposal = "proposal",
    /// Generates a random program, which has no parent.
    Random = "random",
    /// No valid child was found, so the mutant equals its parent.
    None = "none",
}

impl Mutation {
    /// Returns the mutation whose [`name`](Mutation::name) is `name`, or an error if there is none.
    pub fn from_name(name: &str) -> Result<Mutation, IrError> {
        Mutation::ALL
            .into_iter()
            .find(|mutation| mutation.name() == name)
            .ok_or_else(|| IrError(format!("there is no mutation {name:?}")))
    }
}
