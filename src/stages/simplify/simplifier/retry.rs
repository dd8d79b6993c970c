//! The attempts after a failed confirmation.

use super::{Edit, Simplifier};
use crate::error::Result;
use crate::stages::simplify::result::ChangeKind;
use dsl::Program;
use dsl::transform::convert_to_ssa;

impl Simplifier<'_> {
    /// Replaces edits until the program no longer `has_regression`. One retry may not suffice,
    /// because different edits can remove the same effect.
    pub fn remove_regression(
        &mut self,
        has_regression: impl Fn(&Program) -> Result<bool>,
    ) -> Result<()> {
        loop {
            self.retry_without_failing_edit(&has_regression)?;
            if self.groups.is_empty() || !has_regression(&self.current)? {
                return Ok(());
            }
        }
    }

    /// Finds by bisection an edit after which the program `has_regression`, and returns to the
    /// program before it. It then continues with changes to the calls of other functions.
    fn retry_without_failing_edit(
        &mut self,
        has_regression: impl Fn(&Program) -> Result<bool>,
    ) -> Result<()> {
        let edits: Vec<&Edit> = self.groups.iter().flat_map(|group| &group.edits).collect();
        let mut passing_count = 0;
        let mut failing_count = edits.len();
        while failing_count - passing_count > 1 {
            let count = passing_count.midpoint(failing_count);
            if has_regression(&edits[count - 1].program)? {
                failing_count = count;
            } else {
                passing_count = count;
            }
        }
        let Edit { kind, function, .. } = *edits[passing_count];
        self.truncate_edits(passing_count)?;
        self.kept_functions.extend(function);
        self.remove_statements()?;
        if kind != ChangeKind::Rounding {
            self.round_constants()?;
        }
        self.apply_identities()
    }

    pub fn undo_all_edits(&mut self) {
        self.groups.clear();
        self.kept_functions.clear();
        self.current = convert_to_ssa(self.original);
    }

    /// Keeps the first `count` edits. A part of a group stays only if it passes the test by itself.
    fn truncate_edits(&mut self, mut count: usize) -> Result<()> {
        let groups = std::mem::take(&mut self.groups);
        self.current = convert_to_ssa(self.original);
        for mut group in groups {
            if group.edits.len() > count {
                group.edits.truncate(count);
                return self.try_edits(group.edits).map(drop);
            }
            count -= group.edits.len();
            self.apply_group(group);
        }
        Ok(())
    }
}
