//! A program prepared for the Python exports: each variable is assigned once and has a Python name.

use super::conditions::{Condition, list_conditions};
use super::names::{is_setting_name, is_variable_name};
use crate::analysis::Graph;
use crate::analysis::dataflow::infer_variable_types;
use crate::ir::{Arg, Expr, Func, Program, STEP_SIZE, Statement, Type, Var};
use crate::syntax::{find_line_statements, format_code};
use crate::transform::{convert_to_ssa, ensure_step_size};

/// A temporary is written inside the expression that reads it if it has at most this many calls.
const MAX_NESTED_CALL_COUNT: usize = 5;

/// A named constant, which becomes a keyword argument.
pub(super) struct NamedConstant<'a> {
    pub name: &'a str,
    pub value: f32,
}

/// A program with a non-negative `step_size`, and what both Python exports need to know about it.
pub(super) struct PreparedProgram {
    /// The program as the file's header shows it.
    pub listing: Program,
    /// In SSA form.
    pub program: Program,
    pub graph: Graph,
    pub conditions: Vec<Condition>,
    /// The rules test at most this many of `conditions` with `if`.
    pub max_branched_condition_count: usize,
    /// By variable.
    types: Vec<Type>,
    /// By variable, and then by condition.
    names: Vec<String>,
    /// By variable: whether it is a temporary that is written inside its only reader.
    is_nested: Vec<bool>,
}

impl PreparedProgram {
    pub fn new(program: &Program, max_branched_condition_count: usize) -> PreparedProgram {
        let listing = ensure_step_size(&program.without_frozen_marks());
        let program = make_step_size_non_negative(convert_to_ssa(&listing));
        let is_nested = find_nested_temporaries(&program);
        let conditions = list_conditions(&program);
        let mut names = choose_names(&program);
        for condition in &conditions {
            let stem = condition.get_name_stem();
            names.push(find_free_name(stem, "", &names, is_variable_name));
        }
        PreparedProgram {
            listing,
            graph: Graph::new(&program),
            conditions,
            max_branched_condition_count,
            types: infer_variable_types(&program),
            names,
            is_nested,
            program,
        }
    }

    pub fn get_name(&self, var: Var) -> &str {
        &self.names[var.index()]
    }

    /// The index of the condition that `expr` tests, if it is a selector by step.
    pub fn find_condition(&self, expr: &Expr) -> Option<usize> {
        let condition = Condition::from_expr(expr)?;
        self.conditions.iter().position(|&other| other == condition)
    }

    /// The name of each of `conditions`.
    pub fn list_condition_names(&self) -> Vec<&str> {
        let names = &self.names[self.types.len()..];
        names.iter().map(String::as_str).collect()
    }

    pub fn get_type(&self, var: Var) -> Type {
        self.types[var.index()]
    }

    pub fn is_nested(&self, var: Var) -> bool {
        self.is_nested[var.index()]
    }

    /// The expression that is assigned to `var`, which must not be a parameter.
    pub fn get_definition(&self, var: Var) -> Expr {
        self.program.statements[var.index() - self.program.parameter_count()].expr
    }

    /// Whether the program calls a function for which `predicate` holds.
    pub fn has_call(&self, predicate: impl Fn(Func) -> bool) -> bool {
        self.program.functions().any(predicate)
    }

    /// The named constants, `step_size` included.
    pub fn list_constants(&self) -> Vec<NamedConstant<'_>> {
        let statements = self.program.statements.iter();
        statements
            .filter_map(|statement| match statement.expr {
                Expr::Copy(Arg::Number(value)) => Some(NamedConstant {
                    name: self.get_name(statement.target),
                    value,
                }),
                _ => None,
            })
            .collect()
    }

    /// The line of `listing` that contains the call that computes `var`.
    pub fn find_listing_line(&self, var: Var) -> String {
        // Only the negation of the step size is not in the listing, and it precedes all other calls.
        let later_count = self.types.len() - var.index();
        let statement_index = self.listing.statements.len() - later_count;
        let lines = find_line_statements(&self.listing);
        let line_index = lines.partition_point(|&index| index < statement_index);
        let source = format_code(&self.listing);
        let line = source.lines().nth(1 + line_index);
        let code = line.and_then(|line| line.split('#').next());
        code.expect("every call is printed").trim().into()
    }
}

/// Optimizers and schedulers require a rate of at least 0, so a negative sign moves into the rule.
/// `program` must be in SSA form, with its constants first.
fn make_step_size_non_negative(mut program: Program) -> Program {
    let constant = program
        .find_constant(STEP_SIZE)
        .expect("`ensure_step_size` names a step size");
    if constant.value >= 0.0 {
        return program;
    }
    program.set_constant(&constant, -constant.value);
    let step_size = program.statements[constant.statement_index].target;
    let negated = program.declare_variable("negated_step_size");
    let substitute = |var| if var == step_size { negated } else { var };
    for statement in &mut program.statements {
        statement.expr.map_vars(substitute);
    }
    for result in &mut program.results {
        *result = substitute(*result);
    }
    let negation = Statement::new(negated, Expr::call(Func::NEGATIVE, &[Arg::Var(step_size)]));
    let constant_count = (program.statements).partition_point(|line| !line.expr.is_call());
    program.statements.insert(constant_count, negation);
    convert_to_ssa(&program)
}

/// A call with sums over all tensors reads its arguments more than once, and needs a `yield` before
/// it, so neither it nor its arguments are nested. A selector by step needs an `if`.
fn find_nested_temporaries(program: &Program) -> Vec<bool> {
    let mut nested_call_counts = vec![0; program.variable_count()];
    for statement in &program.statements {
        let expr = &statement.expr;
        if expr.func().is_some_and(|func| func.is_global_reduction) {
            for var in expr.vars() {
                nested_call_counts[var.index()] = 0;
            }
            continue;
        }
        let target = statement.target;
        let counts = expr.vars().map(|var| nested_call_counts[var.index()]);
        let call_count = 1 + counts.sum::<usize>();
        let is_temporary = expr.is_call()
            && Condition::from_expr(expr).is_none()
            && program.name(target).is_none()
            && !program.results.contains(&target);
        if is_temporary && call_count <= MAX_NESTED_CALL_COUNT && program.is_used_once(target) {
            nested_call_counts[target.index()] = call_count;
        }
    }
    nested_call_counts.iter().map(|&count| count > 0).collect()
}

/// The program's own names are chosen first, so that a generated name never renames a constant.
fn choose_names(program: &Program) -> Vec<String> {
    let mut names = vec![String::new(); program.variable_count()];
    for (var, name) in [(Var::W, "w"), (Var::G, "g"), (Var::LR, "schedule")] {
        names[var.index()] = name.into();
    }
    let get_own_name =
        |var| (program.name(var)).filter(|name| name.is_ascii() && !name.starts_with('_'));
    let mut unnamed = Vec::new();
    for statement in &program.statements {
        let target = statement.target;
        match get_own_name(target) {
            Some(name) if statement.expr.is_call() => {
                names[target.index()] = find_free_name(name, "_value", &names, is_variable_name);
            }
            Some(name) => {
                names[target.index()] = find_free_name(name, "_value", &names, is_setting_name);
            }
            None => unnamed.push(statement),
        }
    }
    for state in program.states() {
        let stem = get_own_name(state).map_or_else(|| state.format_default_name(), String::from);
        names[state.index()] = find_free_name(&stem, "_value", &names, is_variable_name);
    }
    // In reverse, so that a temporary can be named after the line that reads it.
    for statement in unnamed.into_iter().rev() {
        let target = statement.target;
        let stem = if !statement.expr.is_call() {
            // The name is a key in checkpoints.
            format!("t{}", target.index() + 1 - program.parameter_count())
        } else if target == program.update_result() {
            "update".into()
        } else if let Some(state) = program.find_state_of_result(target) {
            format!("new_{}", names[state.index()])
        } else if program.evaluation_result() == Some(target) {
            "evaluation_weights".into()
        } else if Condition::from_expr(&statement.expr).is_some()
            && let Some(state) =
                (statement.expr.vars()).find(|var| program.states().any(|state| state == *var))
        {
            format!("selected_{}", names[state.index()])
        } else {
            let mut statements = program.statements.iter();
            let reader = statements
                .find(|reader| reader.expr.vars().any(|var| var == target))
                .expect("the program has no dead lines");
            let line = names[reader.target.index()].split("_part").next();
            format!("{}_part", line.unwrap_or_default())
        };
        names[target.index()] = find_free_name(&stem, "", &names, is_variable_name);
    }
    names
}

/// The first of `stem`, `stem` with `suffix`, and `stem` with a number that is allowed and unused.
fn find_free_name(
    stem: &str,
    suffix: &str,
    used_names: &[String],
    is_allowed: fn(&str) -> bool,
) -> String {
    [stem.to_owned(), format!("{stem}{suffix}")]
        .into_iter()
        .chain((2..).map(|number| format!("{stem}_{number}")))
        .find(|name| !used_names.contains(name) && is_allowed(name))
        .expect("the sequence of candidates is infinite")
}
