//! The limits on the programs that a search may generate.

use crate::analysis::{
    CostClass, FLOPS_PER_COST_UNIT, Graph, REFERENCE_MODEL, estimate_cost, estimate_resources,
    find_oversized_square, keeps_fitting_reference_model,
};
use crate::ir::{Expr, Func, FunctionSet, MAX_STATE_COUNT, Program, TensorSpec};
use crate::suggestion::format_suggestion;

/// The name that allows evaluation weights in a list of functions.
pub const EVALUATION_WEIGHTS: &str = "evaluation_weights";

/// The factor by which element-wise changes may raise the operations of an expensive parent.
const MAX_FLOP_GROWTH: f64 = 1.02;

/// The limits within which a `Mutator` keeps its mutants.
#[derive(Clone, Debug)]
pub struct SearchSpace {
    /// The functions that a mutation may insert. A parent may contain any function.
    pub functions: Vec<Func>,
    /// Whether a mutation may add evaluation weights.
    pub allows_evaluation_weights: bool,
    /// The maximum number of live states.
    pub max_state_count: usize,
    /// The maximum bytes of state for each parameter of the reference model.
    pub max_state_bytes: Option<f64>,
    /// The maximum cost of a step, relative to AdamW's.
    pub max_cost: f32,
    /// The most expensive kind of operation.
    pub max_cost_class: CostClass,
    /// The maximum number of statements, including dead ones and named constants.
    pub max_statement_count: usize,
    /// The tensors of each task. Square values are much more expensive on a wide one than the
    /// estimated cost says, so `max_cost` also limits their operations there.
    pub task_models: Vec<Vec<TensorSpec>>,
}

impl SearchSpace {
    /// Creates the space of all programs without evaluation weights.
    pub fn create_unlimited() -> SearchSpace {
        SearchSpace {
            functions: Func::all().collect(),
            allows_evaluation_weights: false,
            max_state_count: MAX_STATE_COUNT,
            max_state_bytes: None,
            max_cost: f32::INFINITY,
            max_cost_class: CostClass::Preconditioned,
            max_statement_count: usize::MAX,
            task_models: Vec::new(),
        }
    }

    /// Resolves function names, aliases, operators and the set names `paper` and `extended` to
    /// distinct functions, sorted by opcode. [`EVALUATION_WEIGHTS`] is accepted, and is not a function.
    /// The error names the first unknown entry of `names`.
    pub fn resolve_function_names(names: &[String]) -> Result<Vec<Func>, String> {
        let mut functions = Vec::new();
        for name in names {
            match name.trim() {
                "paper" => {
                    functions.extend(Func::all().filter(|func| func.set == FunctionSet::Paper))
                }
                "extended" => {
                    functions.extend(Func::all().filter(|func| func.set <= FunctionSet::Extended))
                }
                EVALUATION_WEIGHTS => {}
                name if let Some(func) = Func::from_name(name) => functions.push(func),
                name => {
                    let valid_names =
                        Func::all_names().chain(["paper", "extended", EVALUATION_WEIGHTS]);
                    let help =
                        format_suggestion(name, valid_names, "`optforge list` shows them all");
                    return Err(format!("there is no function `{name}`; {help}"));
                }
            }
        }
        functions.sort();
        functions.dedup();
        Ok(functions)
    }

    /// Whether `graph` satisfies `max_state_count`, `max_cost`, `max_cost_class` and `max_state_bytes`.
    pub fn is_within_limits(&self, graph: &Graph) -> bool {
        let has_enough_memory =
            |limit| estimate_resources(graph, &REFERENCE_MODEL).state_bytes_per_parameter <= limit;
        graph.state_count() <= self.max_state_count
            && estimate_cost(graph) <= self.max_cost
            && CostClass::new(graph) <= self.max_cost_class
            && self.max_state_bytes.is_none_or(has_enough_memory)
    }

    /// Whether a mutation of `parent` may produce `child`: it is within the limits, and its square
    /// values are affordable on the reference model and on the tasks, or no less so than the parent's.
    pub fn allows_child(&self, child: &Graph, parent: &Program) -> bool {
        if !self.is_within_limits(child) {
            return false;
        }
        if !child.has_square_values() {
            return true;
        }
        let parent = Graph::new(parent);
        let is_affordable_on = |tensors: &Vec<TensorSpec>| {
            let count_flops = |graph| estimate_resources(graph, tensors).flops_per_parameter;
            let child_flops = count_flops(child);
            find_oversized_square(child, tensors).is_none()
                && (child_flops <= FLOPS_PER_COST_UNIT * f64::from(self.max_cost)
                    || child_flops <= MAX_FLOP_GROWTH * count_flops(&parent))
        };
        keeps_fitting_reference_model(child, &parent)
            && self.task_models.iter().all(is_affordable_on)
    }

    /// Whether `functions` contains every function that `program` calls.
    pub fn contains_functions_of(&self, program: &Program) -> bool {
        program
            .functions()
            .all(|func| self.functions.contains(&func))
    }

    /// Counts what `max_statement_count` limits: every statement except `.T`.
    pub fn count_lines(program: &Program) -> usize {
        let is_transpose = |expr: Expr| expr.func() == Some(Func::TRANSPOSE);
        program
            .statements
            .iter()
            .filter(|statement| !is_transpose(statement.expr))
            .count()
    }

    /// Whether `program` can grow by one statement.
    pub(super) fn has_capacity(&self, program: &Program) -> bool {
        count_limited_statements(program) < self.max_statement_count
    }

    pub(super) fn is_within_line_limit(&self, program: &Program) -> bool {
        count_limited_statements(program) <= self.max_statement_count
    }
}

/// Transposes have the same limit as the other statements, separately.
fn count_limited_statements(program: &Program) -> usize {
    let line_count = SearchSpace::count_lines(program);
    line_count.max(program.statements.len() - line_count)
}
