//! Emits PyTorch's `_foreach` operations, which take lists of tensors.
//!
//! The step time is dominated by memory passes and allocations. Sums of scaled lists therefore stay
//! symbolic until they are read, and results overwrite lists that nothing else reads.

use crate::ir::Var;

/// A Python variable that holds a list of tensors.
#[derive(Clone)]
pub(super) struct TensorList {
    pub name: String,
    /// Nothing else reads the list, so an operation may overwrite it.
    pub is_writable: bool,
    /// The rule's parameters whose memory the list may share.
    pub aliases: Vec<Var>,
}

impl TensorList {
    /// A list that shares no memory with another.
    pub fn new(name: &str) -> TensorList {
        TensorList {
            name: name.into(),
            is_writable: true,
            aliases: Vec::new(),
        }
    }
}

/// The second list of a term, which PyTorch applies in the same pass as the sum.
#[derive(Clone)]
pub(super) enum SecondOperand {
    Times(TensorList),
    Over(TensorList),
}

/// `factors * list`, optionally multiplied or divided by a second list.
#[derive(Clone)]
pub(super) struct Term {
    /// Python expressions for scalars on the host. Their product is 1 if there are none.
    pub factors: Vec<String>,
    pub list: TensorList,
    pub second: Option<SecondOperand>,
}

impl Term {
    pub fn new(list: TensorList) -> Term {
        Term {
            factors: Vec::new(),
            list,
            second: None,
        }
    }

    /// Whether the term is its list, unchanged.
    pub fn is_list(&self) -> bool {
        self.factors.is_empty() && self.second.is_none()
    }

    /// Whether the term may read the memory of the rule's parameter `var`.
    pub fn may_read(&self, var: Var) -> bool {
        use SecondOperand::{Over, Times};
        self.list.aliases.contains(&var)
            || matches!(&self.second, Some(Times(list) | Over(list)) if list.aliases.contains(&var))
    }

    pub fn format_factor(&self) -> String {
        if self.factors.is_empty() {
            "1".into()
        } else {
            self.factors.join(" * ")
        }
    }
}

/// `terms`, each multiplied by the host scalar `factor`.
pub(super) fn scale_terms(terms: &[Term], factor: &str) -> Vec<Term> {
    let mut scaled = terms.to_vec();
    for term in &mut scaled {
        term.factors.push(factor.into());
    }
    scaled
}

/// Collects the lines of a rule's body.
#[derive(Default)]
pub(super) struct Emitter {
    pub lines: Vec<String>,
}

impl Emitter {
    /// Emits `name = value` and returns `name`.
    pub fn assign_value(&mut self, name: &str, value: &str) -> String {
        self.lines.push(format!("{name} = {value}"));
        name.into()
    }

    /// Emits `name = value`, where `value` is a new list.
    pub fn assign_list(&mut self, name: &str, value: &str) -> TensorList {
        TensorList::new(&self.assign_value(name, value))
    }

    /// Emits a copy of `list` called `name`.
    pub fn copy_list(&mut self, list: &TensorList, name: &str) -> TensorList {
        self.assign_list(name, &format!("_scale({}, 1)", list.name))
    }

    /// Emits `torch._foreach_OPERATION(list, arguments)`: in place if `list` is writable, or else
    /// into a new list called `name`.
    pub fn apply_operation(
        &mut self,
        operation: &str,
        list: TensorList,
        arguments: &[&str],
        name: &str,
    ) -> TensorList {
        let arguments = [&[list.name.as_str()], arguments].concat().join(", ");
        if !list.is_writable {
            return self.assign_list(name, &format!("torch._foreach_{operation}({arguments})"));
        }
        self.lines
            .push(format!("torch._foreach_{operation}_({arguments})"));
        list
    }

    /// Emits `totals += term`.
    pub fn accumulate_term(&mut self, totals: &str, term: &Term) {
        let second = match &term.second {
            Some(SecondOperand::Times(list)) => format!(", times={}", list.name),
            Some(SecondOperand::Over(list)) => format!(", over={}", list.name),
            None => String::new(),
        };
        self.lines.push(format!(
            "_accumulate({totals}, {}, {}{second})",
            term.format_factor(),
            term.list.name
        ));
    }

    /// Emits the sum of `terms`, into a list called `name` if it needs a new one.
    pub fn evaluate_sum(&mut self, terms: &[Term], name: &str) -> TensorList {
        let mut terms = terms.to_vec();
        let writable_index = terms.iter().position(|term| term.list.is_writable);
        let first = terms.remove(writable_index.unwrap_or(0));
        let mut totals = first.list.clone();
        match &first.second {
            Some(SecondOperand::Times(list)) => {
                totals = self.apply_operation("mul", totals, &[&list.name], name);
            }
            Some(SecondOperand::Over(list)) => {
                totals = self.apply_operation("div", totals, &[&list.name], name);
            }
            None => {}
        }
        let arguments = format!("{}, {}", totals.name, first.format_factor());
        if !totals.is_writable && (!first.factors.is_empty() || !terms.is_empty()) {
            totals = self.assign_list(name, &format!("_scale({arguments})"));
        } else if !first.factors.is_empty() {
            self.lines.push(format!("_scale_in_place({arguments})"));
        }
        for term in &terms {
            self.accumulate_term(&totals.name, term);
        }
        totals
    }

    /// The sum of `terms` as one scaled list, which is evaluated only if it is not one already.
    pub fn reduce_to_term(&mut self, terms: &[Term], name: &str) -> Term {
        match terms {
            [term] if term.second.is_none() => term.clone(),
            _ => Term::new(self.evaluate_sum(terms, name)),
        }
    }
}
