//! The PyTorch export. An element-wise rule takes lists of tensors, and updates them in place with
//! `_foreach` operations. Any other rule takes stacks of matrices, and returns its results.

mod foreach;
mod fusion;
mod per_tensor;
mod results;
mod stacks;
mod value;
mod writer;

use super::batching::{list_input_sums, takes_stacks};
use super::expressions::write_expressions;
use super::guard::Block;
use super::rule::Rule;
use super::templates::{self, Framework};
use crate::ir::{Func, Program};

const TORCH: Framework = Framework {
    template: "torch/optimizer",
    library: stacks::DIALECT.library,
    redefined_functions: &[
        Func::INTERPOLATE,
        Func::NORM,
        Func::MEAN,
        Func::RMS,
        Func::FAN_OUT,
        Func::FAN_IN,
        Func::ROW_MEAN,
        Func::COL_MEAN,
        Func::ORTHOGONALIZE,
        Func::LEFT_IDENTITY,
        Func::RIGHT_IDENTITY,
    ],
    max_branched_condition_count: usize::MAX,
    write_rule,
    list_extra_parameters,
};

/// A Python file with a `torch.optim.Optimizer` called `name`. `is_python_name(name)` must hold.
pub fn generate_torch(program: &Program, name: &str) -> String {
    templates::render_file(&TORCH, program, name)
}

fn write_rule(rule: &Rule) -> Vec<Block> {
    if takes_stacks(rule) {
        write_expressions(rule, &stacks::DIALECT)
    } else {
        writer::write_list_rule(rule)
    }
}

fn list_extra_parameters(rule: &Rule) -> Vec<&'static str> {
    let has_dtype =
        takes_stacks(rule) && rule.prepared.has_call(|func| func == Func::ORTHOGONALIZE);
    let dtype = has_dtype.then_some(stacks::ORTHOGONALIZE_DTYPE);
    dtype.into_iter().chain(list_input_sums(rule)).collect()
}
