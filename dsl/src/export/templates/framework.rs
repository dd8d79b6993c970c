//! The description of a framework that the Python exports target.

use crate::export::guard::Block;
use crate::export::rule::Rule;
use crate::ir::Func;

/// What differs between the Python exports.
pub(in crate::export) struct Framework {
    /// The name of the template that includes the others.
    pub template: &'static str,
    /// The module that `np` stands for in the function table.
    pub library: &'static str,
    /// The functions that the templates define, instead of the function table.
    pub redefined_functions: &'static [Func],
    /// The number of step conditions that rules test with `if`. A selector with a later condition
    /// remains a call.
    pub max_branched_condition_count: usize,
    /// Returns the body of a rule.
    pub write_rule: fn(&Rule) -> Vec<Block>,
    /// Returns the parameters that a rule has only in this framework.
    pub list_extra_parameters: fn(&Rule) -> Vec<&'static str>,
}
