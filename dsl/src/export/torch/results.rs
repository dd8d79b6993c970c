//! Emits the end of a PyTorch rule, which overwrites the weights and the buffers.

use super::foreach::{Term, scale_terms};
use super::writer::RuleWriter;
use crate::export::rule::Buffer;
use crate::ir::{Arg, Var};

impl RuleWriter<'_> {
    /// The update may read the old states, and the new states the old weights. The new states are
    /// therefore evaluated first and stored last.
    pub fn write_results(&mut self) {
        let stores: Vec<String> = (self.rule.buffers.iter())
            .filter_map(|buffer| self.evaluate_buffer(buffer))
            .collect();
        self.subtract_update();
        self.emitter.lines.extend(stores);
    }

    fn convert_result(&mut self, var: Var, name: &str) -> Vec<Term> {
        self.convert_to_terms(self.get_value(Arg::Var(var)), name)
    }

    /// Evaluates the new value of `buffer`, and returns the line that stores it if one is needed.
    fn evaluate_buffer(&mut self, buffer: &Buffer) -> Option<String> {
        let buffer_name = self.rule.get_buffer_name(buffer);
        let name = format!("_{buffer_name}_next");
        let terms = self.convert_result(buffer.result, &name);
        let mut list = self.emitter.evaluate_sum(&terms, &name);
        if list.name == buffer_name {
            return None;
        }
        let is_overwritten_first = |&alias| Some(alias) != buffer.state;
        if list.aliases.iter().any(is_overwritten_first) {
            list = self.emitter.copy_list(&list, &name);
        }
        Some(format!("_store({buffer_name}, {})", list.name))
    }

    /// Emits `w -= update`, with the terms that are multiples of `w` as one scaling.
    fn subtract_update(&mut self) {
        self.emitter.lines.push("# w = w - update".into());
        let update = self.rule.prepared.program.update_result();
        let (decays, mut terms): (Vec<Term>, Vec<Term>) = self
            .convert_result(update, "_update")
            .into_iter()
            .partition(|term| term.list.name == "w" && term.second.is_none());
        if terms.iter().any(|term| term.may_read(Var::W)) {
            let mut list = self.emitter.evaluate_sum(&terms, "_update");
            if list.aliases.contains(&Var::W) {
                list = self.emitter.copy_list(&list, "_update");
            }
            terms = vec![Term::new(list)];
        }
        if !decays.is_empty() {
            let factors: Vec<String> = decays.iter().map(Term::format_factor).collect();
            let line = format!("_scale_in_place(w, 1 - {})", factors.join(" - "));
            self.emitter.lines.push(line);
        }
        for term in scale_terms(&terms, "-1") {
            self.emitter.accumulate_term("w", &term);
        }
    }
}
