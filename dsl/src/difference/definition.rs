//! The definition of a value for one role, down to the values that both programs have.

use crate::analysis::dataflow::find_defining_expr;
use crate::analysis::ranges::find_implicit_absolute_values;
use crate::ir::function::Selector;
use crate::ir::{Arg, Expr, Program, TensorRole, Var};
use crate::syntax::fragment::{Fragment, format_explicit_expr, format_number};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

#[derive(PartialEq)]
pub(super) struct Definition {
    /// It ignores the names of values that are not shared, and the order of commutative arguments.
    pub digest: u64,
    /// The equation of the value, after those of the named values and states that it needs.
    pub equations: Vec<String>,
}

/// A program in SSA form, as it applies to one role.
pub(super) struct DefinitionReader<'a> {
    program: &'a Program,
    /// Both programs list corresponding variables at the same index.
    shared: Vec<Var>,
    /// By variable, its expression. A selector that the role decides is a copy.
    exprs: Vec<Option<Expr>>,
    absolute_value_targets: Vec<Var>,
    /// The variables that reach an output for this role.
    live: Vec<Var>,
}

impl<'a> DefinitionReader<'a> {
    pub fn new(program: &'a Program, role: TensorRole, shared: Vec<Var>) -> Self {
        let mut exprs = vec![None; program.variable_count()];
        // A table of constants by role reads better whole, and would make every role's change differ.
        let mut is_table = vec![false; program.variable_count()];
        for statement in &program.statements {
            let expr = statement.expr;
            let selector = expr.func().and_then(|func| func.get_selector());
            let is_lookup = !expr.is_call() || matches!(selector, Some(Selector::Role(_)));
            let index = statement.target.index();
            is_table[index] = is_lookup && expr.vars().all(|var| is_table[var.index()]);
            exprs[index] = Some(match selector {
                Some(Selector::Role(selected)) if !is_table[index] => {
                    Expr::Copy(expr.args()[usize::from(selected != role)])
                }
                _ => expr,
            });
        }
        let absolute_value_indices = find_implicit_absolute_values(program).into_iter();
        let mut reader = DefinitionReader {
            program,
            shared,
            exprs,
            absolute_value_targets: absolute_value_indices
                .map(|index| program.statements[index].target)
                .collect(),
            live: Vec::new(),
        };
        reader.live = reader.list_dependencies(program.outputs().collect(), |_| false);
        reader
    }

    pub fn is_live(&self, var: Var) -> bool {
        self.live.contains(&var)
    }

    /// Returns `roots` and what they depend on, also through states, in the order of the program.
    fn list_dependencies(&self, roots: Vec<Var>, is_excluded: impl Fn(Var) -> bool) -> Vec<Var> {
        let mut vars = roots;
        let mut visited_count = 0;
        while let Some(&var) = vars.get(visited_count) {
            visited_count += 1;
            let inputs = match &self.exprs[var.index()] {
                Some(expr) => expr.vars().collect(),
                None => Vec::from_iter(
                    var.state_index()
                        .map(|index| self.program.state_result(index)),
                ),
            };
            for input in inputs {
                if !is_excluded(input) && !vars.contains(&input) {
                    vars.push(input);
                }
            }
        }
        vars.sort_by_key(|var| var.index());
        vars
    }

    /// A prime marks a state's new value.
    pub fn format_name(&self, var: Var) -> String {
        let program = self.program;
        match program.find_state_of_result(var) {
            Some(state) if !program.is_parameter(var) => {
                format!("{}'", program.names[state.index()])
            }
            _ => program.name(var).unwrap_or("update").into(),
        }
    }

    pub fn read_definition(&self, root: Var) -> Definition {
        let program = self.program;
        let mut values = Vec::from_iter(program.variables().map(|var| {
            let shared_index = self.shared.iter().position(|&other| other == var);
            let is_fixed_parameter = [Var::W, Var::G, Var::LR].contains(&var);
            let identity = if is_fixed_parameter {
                Err(var)
            } else {
                Ok(shared_index)
            };
            (
                FxBuildHasher.hash_one(identity),
                Fragment::atom(self.format_name(var)),
            )
        }));
        let mut equations = Vec::new();
        let mut digests = Vec::new();
        for var in self.list_dependencies(vec![root], |var| self.shared.contains(&var)) {
            let Some(expr) = &self.exprs[var.index()] else {
                continue;
            };
            let (mut arg_digests, args): (Vec<u64>, _) = (expr.args().iter())
                .map(|arg| match arg {
                    Arg::Var(var) => values[var.index()].clone(),
                    Arg::Number(value) => (value.to_bits().into(), format_number(*value)),
                })
                .unzip();
            if expr.func().is_some_and(|func| func.is_commutative) {
                arg_digests.sort_unstable();
            }
            let digest = expr
                .func()
                .map_or(arg_digests.first().copied().unwrap_or(0), |func| {
                    FxBuildHasher.hash_one((func, &arg_digests))
                });
            let fragment =
                format_explicit_expr(expr, args, self.absolute_value_targets.contains(&var));
            let is_result = var == root || program.results.contains(&var);
            let is_named_call = program.name(var).is_some()
                && find_defining_expr(program, var).is_some_and(Expr::is_call);
            if is_result {
                digests.push(digest);
            }
            if is_result || is_named_call {
                equations.push(format!("{} = {}", self.format_name(var), fragment.text));
            } else {
                values[var.index()].1 = fragment;
            }
            if var != root {
                values[var.index()].0 = digest;
            }
        }
        if program.is_parameter(root) {
            digests.push(values[root.index()].0);
            equations.push(format!("update = {}", self.format_name(root)));
        }
        digests.sort_unstable();
        Definition {
            digest: FxBuildHasher.hash_one(digests),
            equations,
        }
    }
}
