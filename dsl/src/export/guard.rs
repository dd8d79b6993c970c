//! The steps in which a rule computes a value, and the Python `if` blocks that follow from them.

/// A guard with more conjunctions becomes [`Guard::always`]. Their number can grow exponentially,
/// and computing a value in more steps does not change a result.
const MAX_CONJUNCTION_COUNT: usize = 64;

/// A conjunction of step conditions. Bit `i` stands for the condition with index `i`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Conjunction {
    /// The conditions that it tests.
    mask: u64,
    /// Those of them that must hold.
    values: u64,
}

impl Conjunction {
    fn implies(self, other: Conjunction) -> bool {
        self.mask & other.mask == other.mask && self.values & other.mask == other.values
    }

    /// The conjunction that holds if either does, if they differ only in the value of one condition.
    fn merge(self, other: Conjunction) -> Option<Conjunction> {
        let difference = self.values ^ other.values;
        (self.mask == other.mask && difference.is_power_of_two()).then_some(Conjunction {
            mask: self.mask & !difference,
            values: self.values & !difference,
        })
    }

    fn format(self, condition_names: &[&str]) -> String {
        let literals: Vec<String> = (condition_names.iter().enumerate())
            .filter(|(index, _)| self.mask >> index & 1 == 1)
            .map(|(index, name)| match self.values >> index & 1 {
                1 => name.to_string(),
                _ => format!("not {name}"),
            })
            .collect();
        literals.join(" and ")
    }
}

/// A Boolean function of the step conditions, as a sorted disjunction. The default never holds.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Guard(Vec<Conjunction>);

impl Guard {
    pub fn always() -> Guard {
        Guard(vec![Conjunction::default()])
    }

    pub fn is_never(&self) -> bool {
        self.0.is_empty()
    }

    /// The guard that holds if `self` does and the condition at `condition_index` is `value`.
    pub fn restrict(&self, condition_index: usize, value: bool) -> Guard {
        let mask = 1 << condition_index;
        let values = u64::from(value) << condition_index;
        let mut restricted = Guard::default();
        for conjunction in &self.0 {
            if conjunction.mask & mask == 0 || conjunction.values & mask == values {
                restricted.add_conjunction(Conjunction {
                    mask: conjunction.mask | mask,
                    values: conjunction.values | values,
                });
            }
        }
        restricted
    }

    /// Makes `self` also hold wherever `other` does.
    pub fn include(&mut self, other: &Guard) {
        for &conjunction in &other.0 {
            self.add_conjunction(conjunction);
        }
        if self.0.len() > MAX_CONJUNCTION_COUNT {
            *self = Guard::always();
        }
    }

    fn add_conjunction(&mut self, mut added: Conjunction) {
        if self.0.iter().any(|&other| added.implies(other)) {
            return;
        }
        while let Some(merged) = self.0.iter().find_map(|other| other.merge(added)) {
            added = merged;
        }
        self.0.retain(|other| !other.implies(added));
        self.0.push(added);
        self.0.sort();
    }

    /// Whether the guards are one condition and its negation.
    fn is_negation_of(&self, other: &Guard) -> bool {
        matches!((&self.0[..], &other.0[..]), ([x], [y]) if x.merge(*y) == Some(Conjunction::default()))
    }

    fn format(&self, condition_names: &[&str]) -> String {
        let terms: Vec<String> = (self.0.iter())
            .map(|conjunction| conjunction.format(condition_names))
            .collect();
        terms.join(" or ")
    }
}

/// Python lines that run under one guard.
pub(super) struct Block {
    pub guard: Guard,
    pub lines: Vec<String>,
}

/// The lines of `blocks`, each under its `if` or `else`.
pub(super) fn format_blocks(blocks: Vec<Block>, condition_names: &[&str]) -> Vec<String> {
    let mut lines = Vec::new();
    // The guard of the previous block, if an `else` can follow it.
    let mut open_guard: Option<Guard> = None;
    for Block { guard, lines: body } in blocks {
        if body.iter().all(|line| line.starts_with('#')) {
            lines.extend(body);
        } else if guard == Guard::always() {
            lines.extend(body);
            open_guard = None;
        } else {
            if (open_guard.take()).is_some_and(|previous| previous.is_negation_of(&guard)) {
                lines.push("else:".into());
            } else {
                lines.push(format!("if {}:", guard.format(condition_names)));
                open_guard = Some(guard);
            }
            lines.extend(body.iter().map(|line| format!("    {line}")));
        }
    }
    lines
}
