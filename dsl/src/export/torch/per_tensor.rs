//! Translates any call to a list comprehension over the function's definition for one tensor.

use super::value::{Value, ValueKind};
use super::writer::RuleWriter;
use crate::export::batching::find_input_sums;
use crate::export::calls::{format_call, format_call_with_sums, format_yield, list_global_sums};
use crate::export::rule::Assignment;
use crate::ir::Func;

impl RuleWriter<'_> {
    /// Translates `assignment`, which is a call of `func` on `args`.
    pub fn translate_per_tensor(
        &mut self,
        assignment: &Assignment,
        func: Func,
        args: Vec<Value>,
    ) -> Value {
        let target = assignment.target;
        let name = self.rule.prepared.get_name(target);
        let kind = self.kinds[target.index()];
        let emitter = &mut self.emitter;
        let mut comprehension = Comprehension::default();
        let mut operands = Vec::new();
        for (arg, item) in args.into_iter().zip(["_x", "_y", "_a"]) {
            let operand_name = format!("_{name}{item}");
            operands.push(match arg {
                Value::Host(scalar) if kind != ValueKind::Sum => format!("_to_scalar({scalar})"),
                Value::Host(scalar) => {
                    emitter.assign_value(&operand_name, &format!("_to_scalar({scalar})"))
                }
                Value::Device(scalar) => scalar,
                Value::Sum(terms) => {
                    comprehension.add_list(item, emitter.evaluate_sum(&terms, &operand_name).name)
                }
            });
        }
        if func == Func::CLIP {
            // The call then gives the factor, which all tensors share.
            operands[0] = "1.0".into();
        }
        let call = match find_input_sums(assignment) {
            Some(sums) => format_call_with_sums(func, &operands, &sums.join(", ")),
            None => {
                let sums: Vec<String> = (list_global_sums(func).into_iter())
                    .map(|sum| sum.operands.map(|index| &comprehension.loops[index].list))
                    .map(|[x, y]| format!("_compute_local_dot({x}, {y})"))
                    .collect();
                if !sums.is_empty() {
                    emitter.lines.push(format_yield(target, &sums));
                }
                format_call(func, &operands, "_w", "torch")
            }
        };
        match kind {
            ValueKind::Host => self.bind_host_scalar(target, format!("_to_float32({call})")),
            ValueKind::Device => Value::Device(emitter.assign_value(name, &call)),
            ValueKind::Sum if func == Func::CLIP => {
                let scaled = format!("_scale({}, {call})", comprehension.loops[0].list);
                emitter.assign_list(name, &scaled).into()
            }
            ValueKind::Sum => (emitter.assign_list(name, &comprehension.format_list(&call))).into(),
        }
    }
}

/// A Python list comprehension over lists of equal length.
#[derive(Default)]
struct Comprehension {
    loops: Vec<LoopVariable>,
}

struct LoopVariable {
    item: &'static str,
    list: String,
}

impl Comprehension {
    /// Makes `item` run over `list`, and returns `item`.
    fn add_list(&mut self, item: &'static str, list: String) -> String {
        self.loops.push(LoopVariable { item, list });
        item.into()
    }

    fn format_list(&self, element: &str) -> String {
        if let [LoopVariable { item, list }] = &self.loops[..] {
            return format!("[{element} for {item} in {list}]");
        }
        let items: Vec<&str> = self.loops.iter().map(|variable| variable.item).collect();
        let lists: Vec<&str> = self.loops.iter().map(|variable| &*variable.list).collect();
        format!(
            "[{element} for {} in zip({})]",
            items.join(", "),
            lists.join(", ")
        )
    }
}
