//! Encodes rows during the profiling pass, with the encodings that the rows so far suggest.
//!
//! The encodings are chosen again at geometrically growing row counts, and at the end. If they
//! changed, the encoded rows are discarded, and a second pass reads the table up to that point. The
//! result is therefore the same as that of a complete second pass.

use super::batch::Batch;
use super::columns::ColumnUse;
use super::encoding::Encoding;
use super::output_rows::create_change_error;
use super::row_encoder::RowEncoder;
use super::row_filter::RowFilter;
use super::schema::{Schema, Table};
use super::table_profile::TableProfile;
use crate::InputError;
use crate::data::raw_examples::RawExamples;
use std::ops::ControlFlow;

/// The factor between the row counts at which the encodings are chosen.
const REVISION_INTERVAL_FACTOR: usize = 8;

/// The examples that were encoded with provisional encodings.
#[derive(Default)]
pub(super) struct Speculation<'a> {
    encoder: Option<RowEncoder<'a>>,
    /// The index of the first example that `encoder` was given.
    first_row: usize,
    row_count: usize,
    row_capacity: usize,
    next_revision_row_count: usize,
    /// The number of columns with more distinct texts than are counted.
    truncated_count: usize,
}

impl<'a> Speculation<'a> {
    /// Encodes the next examples, which `profile` already includes.
    pub fn add_batch(&mut self, batch: &Batch, profile: &TableProfile<'a>) {
        let first_row = self.row_count;
        self.row_count += batch.locations.len();
        // Such a column becomes an identifier, and its one-hot features would waste memory.
        let truncated_count = profile
            .columns
            .iter()
            .filter(|column| column.texts.is_truncated)
            .count();
        if self.row_count > self.next_revision_row_count || truncated_count > self.truncated_count {
            self.next_revision_row_count = REVISION_INTERVAL_FACTOR * self.row_count;
            self.truncated_count = truncated_count;
            self.revise_encodings(profile, first_row);
        }
        if self.row_count > self.row_capacity {
            self.row_capacity = self.row_count + self.row_count / 4;
        }
        self.encoder
            .take_if(|encoder| encoder.reserve_rows(self.row_capacity).is_err());
        if let Some(encoder) = &mut self.encoder {
            encoder.encode_batch(batch, first_row);
        }
    }

    /// Starts again at `next_row`, unless the encoder still agrees with `profile`.
    fn revise_encodings(&mut self, profile: &TableProfile<'a>, next_row: usize) {
        // Later rows may resolve an error. Otherwise the final choice reports it.
        let Ok(encodings) = profile.choose_encodings() else {
            self.encoder = None;
            return;
        };
        if self.match_features(&encodings).is_none() {
            self.encoder = RowEncoder::new(profile.uses, encodings).ok();
            self.first_row = next_row;
        }
    }

    fn match_features(&self, encodings: &[Encoding]) -> Option<Vec<usize>> {
        self.encoder.as_ref()?.match_features(encodings)
    }

    /// Returns all examples in the final `encodings`. It reads the missing ones from `table`.
    pub fn finish(
        self,
        table: &mut dyn Table,
        schema: &Schema,
        uses: &'a [ColumnUse],
        encodings: Vec<Encoding>,
        filter: &RowFilter,
    ) -> Result<RawExamples, InputError> {
        let feature_order = self.match_features(&encodings);
        let (mut encoder, missing_count) = match self.encoder.filter(|_| feature_order.is_some()) {
            Some(encoder) => (encoder, self.first_row),
            None => (RowEncoder::new(uses, encodings)?, self.row_count),
        };
        encoder.reserve_rows(self.row_count)?;
        let mut encoded_count = 0;
        if missing_count > 0 {
            table.visit_batches(&mut |batch| {
                filter.remove_summaries(batch);
                filter.remove_unlabeled(batch);
                encoder.encode_batch(batch, encoded_count);
                encoded_count += batch.locations.len();
                if encoded_count < missing_count {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
        }
        if encoded_count != missing_count {
            return Err(create_change_error());
        }
        encoder.into_examples(schema, self.row_count, &feature_order.unwrap_or_default())
    }
}
