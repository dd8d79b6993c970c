//! Translates the common arithmetic to `_foreach` operations and to Python's own operators.

use super::foreach::{SecondOperand, Term, scale_terms};
use super::value::Value;
use super::writer::RuleWriter;
use crate::export::rule::Assignment;
use crate::ir::Func;

impl RuleWriter<'_> {
    /// Translates the call of `assignment` on `args`, or returns `None` if it has no such form.
    pub fn fuse_call(&mut self, assignment: &Assignment, args: &[Value]) -> Option<Value> {
        use Value::{Host, Sum};
        let Assignment { target, expr, .. } = *assignment;
        let name = self.rule.prepared.get_name(target);
        let [x_name, y_name] = ["x", "y"].map(|operand| format!("_{name}_{operand}"));
        let emitter = &mut self.emitter;
        Some(match (expr.func()?, args) {
            (Func::MULTIPLY, [Sum(x), Host(factor)] | [Host(factor), Sum(x)]) => {
                Sum(scale_terms(x, factor))
            }
            (Func::DIVIDE, [Sum(x), Host(divisor)]) => {
                let reciprocal = format!("_compute_power({divisor} + 1e-8, -1.0)");
                let factor = emitter.assign_value(&format!("_{name}_factor"), &reciprocal);
                Sum(scale_terms(x, &factor))
            }
            (Func::NEGATIVE, [Sum(x)]) => Sum(scale_terms(x, "-1")),
            (Func::ADD, [Sum(x), Sum(y)]) => Sum([&x[..], y].concat()),
            (Func::SUBTRACT, [Sum(x), Sum(y)]) => Sum([x.clone(), scale_terms(y, "-1")].concat()),
            (Func::INTERPOLATE, [Sum(x), Sum(y), Host(weight)]) => {
                self.fuse_interpolation(x, y, weight, name)
            }
            (Func::SQUARE, [Sum(x)]) => {
                let x = emitter.reduce_to_term(x, &x_name);
                multiply_terms(x.clone(), x)
            }
            (Func::MULTIPLY, [Sum(x), Sum(y)]) => {
                let x = emitter.reduce_to_term(x, &x_name);
                multiply_terms(x, emitter.reduce_to_term(y, &y_name))
            }
            (Func::DIVIDE, [Sum(x), Sum(y)]) => {
                let mut quotient = emitter.reduce_to_term(x, &x_name);
                let divisor = emitter.evaluate_sum(y, &y_name);
                let divisor = emitter.apply_operation("add", divisor, &["1e-8"], &y_name);
                quotient.second = Some(SecondOperand::Over(divisor));
                Sum(vec![quotient])
            }
            (Func::SQRT, [Sum(x)]) => {
                let x = emitter.reduce_to_term(x, &x_name);
                let magnitudes = emitter.apply_operation("abs", x.list.clone(), &[], name);
                let mut root = Term::new(emitter.apply_operation("sqrt", magnitudes, &[], name));
                if !x.factors.is_empty() {
                    root.factors = vec![format!("abs({}) ** 0.5", x.format_factor())];
                }
                Sum(vec![root])
            }
            (Func::POWER, [Host(x), Host(y)]) => {
                self.bind_host_scalar(target, format!("_compute_power({x}, {y})"))
            }
            (func @ (Func::ADD | Func::SUBTRACT | Func::MULTIPLY), [Host(x), Host(y)]) => {
                let operator = func.operator.expect("these functions are operators");
                self.bind_host_scalar(target, format!("_to_float32({x} {operator} {y})"))
            }
            _ => return None,
        })
    }

    fn fuse_interpolation(&mut self, x: &[Term], y: &[Term], weight: &str, name: &str) -> Value {
        if let ([x], [y]) = (x, y)
            && x.is_list()
            && y.is_list()
        {
            let weight = format!("_to_lerp_weight({weight}, {})", x.list.name);
            let arguments = [y.list.name.as_str(), &weight];
            let list = (self.emitter).apply_operation("lerp", x.list.clone(), &arguments, name);
            return list.into();
        }
        let complement = format!("(1 - {weight})");
        Value::Sum([scale_terms(x, &complement), scale_terms(y, weight)].concat())
    }
}

fn multiply_terms(x: Term, y: Term) -> Value {
    Value::Sum(vec![Term {
        factors: [x.factors, y.factors].concat(),
        list: x.list,
        second: Some(SecondOperand::Times(y.list)),
    }])
}
