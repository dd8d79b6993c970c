//! Translates an element-wise rule's assignments to the body of a function on lists of tensors.

use super::foreach::{Emitter, TensorList, Term};
use super::value::{Value, ValueKind, infer_value_kinds};
use crate::export::calls::{format_broadcast, is_rule_parameter};
use crate::export::guard::{Block, Guard};
use crate::export::rule::{Assignment, Rule};
use crate::ir::{Arg, Extent, Var};
use std::collections::HashMap;

pub(super) struct RuleWriter<'a> {
    pub rule: &'a Rule<'a>,
    pub emitter: Emitter,
    /// By variable.
    pub kinds: Vec<ValueKind>,
    /// By variable.
    read_counts: Vec<usize>,
    values: HashMap<Var, Value>,
}

/// The body of `rule`. Each equation of the program is a comment above its operations.
pub(super) fn write_list_rule(rule: &Rule) -> Vec<Block> {
    let mut writer = RuleWriter {
        rule,
        emitter: Emitter::default(),
        kinds: infer_value_kinds(rule),
        read_counts: vec![0; rule.prepared.program.variable_count()],
        values: HashMap::new(),
    };
    for var in rule.list_reads() {
        writer.read_counts[var.index()] += 1;
    }
    writer.bind_parameters();
    let mut blocks = Vec::new();
    for assignments in rule.assignments.chunk_by(|a, b| a.guard == b.guard) {
        let mut comment_index = 0;
        for assignment in assignments {
            writer.write_assignment(assignment);
            if !rule.prepared.is_nested(assignment.target) {
                let comment = format!("# {}", rule.format_equation(assignment));
                writer.emitter.lines.insert(comment_index, comment);
                comment_index = writer.emitter.lines.len();
            }
        }
        blocks.push(writer.finish_block(assignments[0].guard.clone()));
    }
    writer.write_results();
    blocks.push(writer.finish_block(Guard::always()));
    blocks
}

impl RuleWriter<'_> {
    fn finish_block(&mut self, guard: Guard) -> Block {
        let lines = std::mem::take(&mut self.emitter.lines);
        Block { guard, lines }
    }

    fn bind_parameters(&mut self) {
        let states = self.rule.buffers.iter().filter_map(|buffer| buffer.state);
        for var in [Var::W, Var::G].into_iter().chain(states) {
            let name = self.rule.prepared.get_name(var);
            let read_count = self.read_counts[var.index()];
            // The only reader of a state may overwrite it, because the new state is stored last.
            let list = TensorList {
                is_writable: var.state_index().is_some() && read_count == 1,
                aliases: if var == Var::G { vec![] } else { vec![var] },
                ..TensorList::new(name)
            };
            self.values.insert(var, list.into());
        }
    }

    pub fn get_value(&self, arg: Arg) -> Value {
        match arg {
            Arg::Number(number) => Value::Host(format!("{number:?}")),
            Arg::Var(var) => match self.values.get(&var) {
                Some(value) => value.clone(),
                None => Value::Host(self.rule.prepared.get_name(var).into()),
            },
        }
    }

    /// Returns `value` as a sum of lists. A scalar becomes a read-only list called `name`.
    pub fn convert_to_terms(&mut self, value: Value, name: &str) -> Vec<Term> {
        let element = match value {
            Value::Sum(terms) => return terms,
            Value::Host(scalar) | Value::Device(scalar) => {
                format_broadcast(&scalar, "_w", Extent::FULL)
            }
        };
        vec![Term::new(TensorList {
            is_writable: false,
            ..self
                .emitter
                .assign_list(name, &format!("[{element} for _w in w]"))
        })]
    }

    fn write_assignment(&mut self, assignment: &Assignment) {
        let Assignment { target, expr, .. } = *assignment;
        let name = self.rule.prepared.get_name(target);
        let mut args = Vec::new();
        for (arg_index, (&arg, suffix)) in expr.args().iter().zip(["x", "y", "a"]).enumerate() {
            let value = self.get_value(arg);
            args.push(match self.rule.find_broadcast(assignment, arg_index) {
                Some(_) => Value::Sum(self.convert_to_terms(value, &format!("_{name}_{suffix}"))),
                None => value,
            });
        }
        let definition = self.rule.prepared.get_definition(target);
        let is_branch = self.rule.prepared.find_condition(&definition).is_some();
        let mut value = match expr.func() {
            None if is_branch => self.assign_branch(target, args.remove(0)),
            None => args.remove(0),
            Some(func) if is_rule_parameter(func) => Value::Host(func.python_template.into()),
            Some(func) => match self.fuse_call(assignment, &args) {
                Some(value) => value,
                None => self.translate_per_tensor(assignment, func, args),
            },
        };
        if let Value::Sum(terms) = &value
            && self.read_counts[target.index()] > 1
        {
            let mut list = self.emitter.evaluate_sum(terms, name);
            list.is_writable = false;
            value = list.into();
        }
        self.values.insert(target, value);
    }

    /// Emits one of the two assignments of a selector by step, and returns the value after either.
    fn assign_branch(&mut self, target: Var, branch: Value) -> Value {
        let name = self.rule.prepared.get_name(target);
        let kind = self.kinds[target.index()];
        let scalar = match branch {
            Value::Sum(terms) => return self.assign_list_branch(target, &terms).into(),

            Value::Host(scalar) if kind == ValueKind::Host => {
                return Value::Host(self.emitter.assign_value(name, &scalar));
            }
            Value::Host(scalar) => format!("_to_scalar({scalar})"),
            Value::Device(scalar) => scalar,
        };
        Value::Device(self.emitter.assign_value(name, &scalar))
    }

    fn assign_list_branch(&mut self, target: Var, terms: &[Term]) -> TensorList {
        let name = self.rule.prepared.get_name(target);
        let mut list = self.emitter.evaluate_sum(terms, name);
        if list.name != name {
            list.name = self.emitter.assign_value(name, &list.name);
        }
        if let Some(Value::Sum(other_branch)) = self.values.get(&target) {
            let other = &other_branch[0].list;
            list.is_writable &= other.is_writable;
            list.aliases.extend(&other.aliases);
            list.aliases.sort_by_key(|var| var.index());
            list.aliases.dedup();
        }
        list
    }

    /// A nested temporary stays the expression `call`. Any other scalar gets a line.
    pub fn bind_host_scalar(&mut self, target: Var, call: String) -> Value {
        let prepared = self.rule.prepared;
        if prepared.is_nested(target) {
            return Value::Host(call);
        }
        Value::Host(self.emitter.assign_value(prepared.get_name(target), &call))
    }
}
