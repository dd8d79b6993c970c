//! A program as a list of assignments with at most one call each. Mutation works on this form.

use super::comments::Comments;
use super::constant::Constant;
use super::function::Func;
use super::statement::{Arg, Expr, Statement, Var};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A well-typed program. `Display` prints its source, and two programs are equal if their sources
/// are, apart from comments. `parse` and `build_program` create one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub(crate) statements: Vec<Statement>,
    /// The update, the new value of each state, and the evaluation weights if there are any.
    pub(crate) results: Vec<Var>,
    pub(crate) state_count: usize,
    /// Indexed by variable. Mutants share their parent's names.
    pub(crate) names: Arc<Vec<String>>,
    #[serde(skip)]
    pub(crate) comments: Arc<Comments>,
}

impl Program {
    /// Creates a program without statements, which returns the gradient and the unchanged states.
    /// `names` is indexed by variable.
    pub(crate) fn from_parameter_names(names: Vec<String>) -> Program {
        let state_count = names.len() - Var::FIXED_PARAMETER_COUNT;
        let states = (0..state_count).map(Var::from_state_index);
        Program {
            statements: Vec::new(),
            results: std::iter::once(Var::G).chain(states).collect(),
            state_count,
            names: Arc::new(names),
            comments: Arc::default(),
        }
    }

    /// Returns the number of states, live or not. It is at least 2.
    pub fn state_count(&self) -> usize {
        self.state_count
    }

    pub(crate) fn parameter_count(&self) -> usize {
        Var::FIXED_PARAMETER_COUNT + self.state_count
    }

    /// Iterates over the parameters in the order of their indices.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = Var> + use<> {
        (0..self.parameter_count() as u16).map(Var)
    }

    /// Iterates over the parameters that are states.
    pub(crate) fn states(&self) -> impl Iterator<Item = Var> + use<> {
        (0..self.state_count).map(Var::from_state_index)
    }

    pub(crate) fn is_parameter(&self, var: Var) -> bool {
        var.index() < self.parameter_count()
    }

    /// Adds a state that is returned unchanged, and returns its index. This renumbers every
    /// variable that is not a parameter.
    pub(crate) fn add_state(&mut self) -> usize {
        let state = Var::from_state_index(self.state_count);
        self.renumber_variables(|var| Var(var.0 + u16::from(var.0 >= state.0)));
        let name = self.find_unused_name(&state.format_default_name());
        Arc::make_mut(&mut self.names).insert(state.index(), name);
        self.results.insert(1 + self.state_count, state);
        self.state_count += 1;
        self.state_count - 1
    }

    /// Removes a state that no statement reads, assigns or returns for another. The program must have
    /// more than the minimum number of states.
    pub(crate) fn remove_state(&mut self, state_index: usize) {
        let last_state = Var::from_state_index(self.state_count - 1);
        let later_indices = state_index + 1..self.state_count;
        for index in later_indices.clone() {
            let [earlier, later] =
                [index - 1, index].map(|index| Var::from_state_index(index).index());
            Arc::make_mut(&mut self.names).swap(earlier, later);
        }
        Arc::make_mut(&mut self.names).remove(last_state.index());
        self.results.remove(1 + state_index);
        self.state_count -= 1;
        self.renumber_variables(|var| match var.state_index() {
            _ if var.0 > last_state.0 => Var(var.0 - 1),
            Some(index) if later_indices.contains(&index) => Var::from_state_index(index - 1),
            _ => var,
        });
    }

    pub(crate) fn renumber_variables(&mut self, renumber: impl Fn(Var) -> Var) {
        for statement in &mut self.statements {
            statement.target = renumber(statement.target);
            statement.expr.map_vars(&renumber);
        }
        for result in &mut self.results {
            *result = renumber(*result);
        }
    }

    /// Returns every assignment, including named constants.
    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }

    /// Returns the variables of the `return`: the update, the new value of each state, and the
    /// evaluation weights if there are any.
    pub fn results(&self) -> &[Var] {
        &self.results
    }

    /// Returns the variable that is returned as the evaluation weights, if any.
    pub fn evaluation_result(&self) -> Option<Var> {
        self.results.get(1 + self.state_count).copied()
    }

    /// Iterates over the results that are observed from outside: the update, and the evaluation
    /// weights.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = Var> + use<> {
        std::iter::once(self.update_result()).chain(self.evaluation_result())
    }

    /// Returns the variable that is returned as the update.
    pub(crate) fn update_result(&self) -> Var {
        self.results[0]
    }

    pub(crate) fn set_update_result(&mut self, var: Var) {
        self.results[0] = var;
    }

    /// Returns the variable that is returned as the new value of a state.
    pub(crate) fn state_result(&self, state_index: usize) -> Var {
        self.results[1 + state_index]
    }

    pub(crate) fn set_state_result(&mut self, state_index: usize, var: Var) {
        self.results[1 + state_index] = var;
    }

    /// Returns the first state for which `var` is returned as the new value.
    pub(crate) fn find_state_of_result(&self, var: Var) -> Option<Var> {
        let state_index = (0..self.state_count).find(|&index| self.state_result(index) == var)?;
        Some(Var::from_state_index(state_index))
    }

    /// Returns the number of calls other than `.T`, which users see as the number of "statements".
    pub fn call_count(&self) -> usize {
        let statements = self.statements.iter();
        statements
            .filter(|statement| statement.expr.is_counted_call())
            .count()
    }

    /// Whether any line ends in `# frozen`.
    pub fn has_frozen_lines(&self) -> bool {
        self.statements.iter().any(|statement| statement.is_frozen)
    }

    /// Returns the program with the comments of `other`, each at the line that assigns the same name.
    pub fn with_comments_of(mut self, other: &Program) -> Program {
        self.comments = other.comments.clone();
        self
    }

    /// Returns a copy in which no line is frozen.
    pub fn without_frozen_marks(&self) -> Program {
        let mut program = self.clone();
        for statement in &mut program.statements {
            statement.is_frozen = false;
        }
        program
    }

    /// Iterates over the function of each call, in order.
    pub fn functions(&self) -> impl Iterator<Item = Func> {
        self.statements
            .iter()
            .filter_map(|statement| statement.expr.func())
    }

    /// Returns the name of each variable, by index. A variable with an empty name, or past the end,
    /// is a temporary.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Returns the name of `var`, or `None` if it is a temporary.
    pub fn name(&self, var: Var) -> Option<&str> {
        self.names
            .get(var.index())
            .map(String::as_str)
            .filter(|name| !name.is_empty())
    }

    /// Returns the variable called `name`, which must not be empty.
    pub(crate) fn find_variable(&self, name: &str) -> Option<Var> {
        let index = self.names.iter().position(|other| other == name)?;
        Some(Var(index as u16))
    }

    /// Returns one more than the highest index of a variable.
    pub(crate) fn variable_count(&self) -> usize {
        let target_bounds = self
            .statements
            .iter()
            .map(|statement| statement.target.index() + 1);
        target_bounds.max().unwrap_or(0).max(self.names.len())
    }

    /// Iterates over the variables with indices below [`Program::variable_count`].
    pub(crate) fn variables(&self) -> impl Iterator<Item = Var> + use<> {
        (0..self.variable_count()).map(|index| Var(index as u16))
    }

    /// Returns `stem` if it is empty or unused, else the first unused of `stem_2`, `stem_3`, ...
    pub(crate) fn find_unused_name(&self, stem: &str) -> String {
        std::iter::once(stem.to_owned())
            .chain((2..).map(|suffix| format!("{stem}_{suffix}")))
            .find(|name| name.is_empty() || !self.names.contains(name))
            .expect("the candidates are unbounded")
    }

    /// Adds a variable called `find_unused_name(stem)`. An empty `stem` adds a temporary.
    pub(crate) fn declare_variable(&mut self, stem: &str) -> Var {
        let var = Var(self.variable_count() as u16);
        let name = self.find_unused_name(stem);
        let names = Arc::make_mut(&mut self.names);
        names.resize(var.index(), String::new());
        names.push(name);
        var
    }

    /// Renames `var` to `find_unused_name(stem)`, unless it is already called `stem`.
    pub(crate) fn rename_variable(&mut self, var: Var, stem: &str) {
        if self.name(var) != Some(stem) {
            let name = self.find_unused_name(stem);
            if let Some(old_name) = self.name(var).map(String::from)
                && !name.is_empty()
                && self.comments.has_line(&old_name)
            {
                let lines = Arc::make_mut(&mut self.comments).lines.iter_mut();
                for line in lines.filter(|line| line.name == old_name) {
                    line.name.clone_from(&name);
                }
            }
            let variable_count = self.variable_count();
            let names = Arc::make_mut(&mut self.names);
            names.resize(variable_count, String::new());
            names[var.index()] = name;
        }
    }

    /// Appends a statement that assigns `func(args)` to a new temporary, and returns the temporary.
    pub(crate) fn append_call(&mut self, func: Func, args: &[Arg]) -> Var {
        let target = self.declare_variable("");
        self.statements
            .push(Statement::new(target, Expr::call(func, args)));
        target
    }

    /// Returns a copy in which the statement at `statement_index` assigns `expr`.
    pub(crate) fn with_expr(&self, statement_index: usize, expr: Expr) -> Program {
        let mut program = self.clone();
        program.statements[statement_index].expr = expr;
        program
    }

    /// Returns the index of the first statement that assigns `var`.
    pub(crate) fn find_definition(&self, var: Var) -> Option<usize> {
        self.statements
            .iter()
            .position(|statement| statement.target == var)
    }

    /// Returns how often `var` is an argument of a statement.
    pub(crate) fn count_reads(&self, var: Var) -> usize {
        let reads = self
            .statements
            .iter()
            .flat_map(|statement| statement.expr.vars());
        reads.filter(|&read| read == var).count()
    }

    /// Whether `var` occurs exactly once among the arguments and the results.
    pub(crate) fn is_used_once(&self, var: Var) -> bool {
        let result_count = self.results.iter().filter(|&&result| result == var).count();
        self.count_reads(var) + result_count == 1
    }

    /// Returns every numeric literal, in order.
    pub fn constants(&self) -> Vec<Constant> {
        let mut constants = Vec::new();
        for (statement_index, Statement { target, expr, .. }) in self.statements.iter().enumerate()
        {
            let name = if expr.is_call() {
                None
            } else {
                self.name(*target)
            };
            for (arg_index, arg) in expr.args().iter().enumerate() {
                if let Arg::Number(value) = *arg {
                    constants.push(Constant {
                        name: name.map(String::from),
                        value,
                        statement_index,
                        arg_index,
                    });
                }
            }
        }
        constants
    }

    /// Returns the first constant called `name`.
    pub fn find_constant(&self, name: &str) -> Option<Constant> {
        self.constants()
            .into_iter()
            .find(|constant| constant.has_name(name))
    }

    /// Sets `constant`, which must come from this program, to `value`.
    ///
    /// # Panics
    /// If `value` is not finite.
    pub fn set_constant(&mut self, constant: &Constant, value: f32) {
        assert!(value.is_finite(), "a constant must be finite, got {value}");
        let args = self.statements[constant.statement_index].expr.args_mut();
        args[constant.arg_index] = Arg::Number(value);
    }
}
