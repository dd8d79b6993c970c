//! Derives possible names for a value from what it computes, or from what a constant is used for.

use crate::ir::function::Selector;
use crate::ir::{Arg, Expr, Func, MAX_NORM, Program, Statement, Type, Var};

/// A smaller constant that is added only prevents a division by 0.
const MAX_EPSILON: f32 = 1e-5;

/// A normalized program, and the facts that names follow from. The slices are indexed by variable.
pub(super) struct Namer<'a> {
    pub program: &'a Program,
    pub types: &'a [Type],
    /// Whether it had a name before any was generated. Only those names become parts of others.
    pub is_chosen: &'a [bool],
}

/// One read of a variable.
#[derive(Clone, Copy)]
struct Read<'a> {
    statement: &'a Statement,
    func: Func,
    arg_index: usize,
}

impl Namer<'_> {
    /// Returns at least one name for the target of `statement`, the best first.
    pub fn list_names(&self, statement: &Statement) -> Vec<String> {
        let target = statement.target;
        if let Some(state) = self.program.find_state_of_result(target) {
            return vec![format!("new_{}", self.program.names[state.index()])];
        }
        if self.program.evaluation_result() == Some(target) {
            return vec!["evaluation_weights".into()];
        }
        match statement.expr {
            Expr::Call(func, _) => self.list_call_names(target, func),
            Expr::Copy(value) => self.list_constant_names(target, value),
        }
    }

    fn list_call_names(&self, target: Var, func: Func) -> Vec<String> {
        let is_matrix = self.types[target.index()].is_matrix();
        let source = self.find_source_name(target);
        let reader = self.find_reader_name(target);
        let mut names = match func.result_name {
            _ if is_matrix && func.get_selector().is_some() => {
                vec!["direction".into(), format!("selected_{source}")]
            }
            _ if func.arity() == 1 && (!is_matrix || func.result_name == "direction") => {
                vec![format!("{}_of_{source}", func.name)]
            }
            _ if !is_matrix => return self.list_factor_names(target),
            stem if stem.ends_with("ed") || stem.ends_with("al") => {
                vec![format!("{stem}_{source}"), stem.into()]
            }
            stem => vec![format!("{source}_{stem}"), stem.into()],
        };
        if let Some(read) = self.find_read(target)
            && read.func == Func::MULTIPLY
            && read.statement.target == self.program.update_result()
            && matches!(func, Func::ADD | Func::SUBTRACT | Func::MULTIPLY)
            && read
                .statement
                .expr
                .vars()
                .all(|var| var == target || !self.types[var.index()].is_matrix())
        {
            names.insert(0, "unscaled_update".into());
        }
        names.push(format!("{}_for_{reader}", names[0]));
        names
    }

    fn list_factor_names(&self, target: Var) -> Vec<String> {
        let reader = self.find_reader_name(target);
        if let Some(read) = self.find_read(target)
            && let Some(Selector::Role(role)) = read.func.get_selector()
        {
            let negation = if read.arg_index == 0 { "" } else { "non_" };
            return vec![format!("{negation}{}_{reader}", role.name())];
        }
        let format_name = |owner: &str| match owner.ends_with("_factor") {
            true => format!("partial_{owner}"),
            false => format!("{owner}_factor"),
        };
        [reader, self.find_source_name(target)]
            .map(format_name)
            .to_vec()
    }

    fn list_constant_names(&self, target: Var, value: Arg) -> Vec<String> {
        let mut read = self.find_read(target);
        let mut role_prefix = String::new();
        while let Some(Read {
            statement,
            func,
            arg_index,
        }) = read
            && let Some(Selector::Role(role)) = func.get_selector()
        {
            if role_prefix.is_empty() || role_prefix == "other_" && arg_index == 0 {
                role_prefix = format!("{}_", if arg_index == 0 { role.name() } else { "other" });
            }
            read = self.find_read(statement.target);
        }
        let Some(Read {
            statement,
            func,
            arg_index,
        }) = read
        else {
            return vec![format!("{role_prefix}constant")];
        };
        let is_tiny = matches!(value, Arg::Number(value) if value.abs() < MAX_EPSILON);
        let stem = match (func, arg_index) {
            (Func::INTERPOLATE, 2) => "rate",
            (Func::MATRIX_POWER, 2) => "damping",
            (Func::CLIP, _) => MAX_NORM,
            (Func::ADD, _) if is_tiny => "epsilon",
            _ => func.constant_names[arg_index.min(1)],
        };
        let line = match self.program.name(statement.target) {
            Some(name) => name,
            None => self.find_reader_name(statement.target),
        };
        let source = self.find_source_name(statement.target);
        let mut names = [line, source]
            .map(|owner| format!("{role_prefix}{owner}_{stem}"))
            .to_vec();
        if func == Func::POWER {
            names.reverse();
        }
        if matches!(stem, "damping" | "epsilon" | "period" | MAX_NORM) {
            names.insert(0, format!("{role_prefix}{stem}"));
        }
        names
    }

    /// Returns the first call that reads `var` after it is assigned.
    fn find_read(&self, var: Var) -> Option<Read<'_>> {
        let later_statements = &self.program.statements[self.program.find_definition(var)? + 1..];
        later_statements.iter().find_map(|statement| {
            let arg_index = statement
                .expr
                .args()
                .iter()
                .position(|&arg| arg == Arg::Var(var))?;
            Some(Read {
                statement,
                func: statement.expr.func()?,
                arg_index,
            })
        })
    }

    /// Returns the name of the first named value that `var` flows into.
    fn find_reader_name(&self, mut var: Var) -> &str {
        while let Some(read) = self.find_read(var) {
            var = read.statement.target;
            if let Some(name) = self.program.name(var) {
                return name;
            }
        }
        "state"
    }

    /// Returns the name of the value that `var` is mainly computed from: its first full argument,
    /// else its first other matrix, and so on back to a chosen name.
    fn find_source_name(&self, mut var: Var) -> &str {
        while let Some(index) = self.program.find_definition(var) {
            let expr = &self.program.statements[index].expr;
            let get_rank = |arg: &Var| {
                let arg_type = self.types[arg.index()];
                let is_constant = (self.program.find_definition(*arg))
                    .is_some_and(|index| !self.program.statements[index].expr.is_call());
                (arg_type != Type::Full, !arg_type.is_matrix(), is_constant)
            };
            let Some(arg) = expr.vars().min_by_key(get_rank) else {
                return expr.func().map_or("constant", |func| func.name);
            };
            var = arg;
            if self.is_chosen[var.index()] {
                break;
            }
        }
        match self.program.name(var) {
            Some("g") => "gradient",
            Some("w") => "weights",
            Some("lr") => "schedule",
            name => name.unwrap_or("constant"),
        }
    }
}
