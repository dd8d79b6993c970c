//! Decodes batches of one leaf column of a Parquet file.

use super::batch_builder::RawCell;
use super::cell::MAX_EXACT_INTEGER;
use super::schema::ColumnType;
use crate::InputError;
use crate::data::input_file::create_read_error;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescriptor;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// How the physical values of a column become numbers or text.
#[derive(Clone, Copy)]
pub(super) enum Conversion {
    Plain,
    Unsigned,
    Decimal { divisor: f64 },
    Float16,
    Days,
    Time { units_per_second: f64 },
    Text,
}

impl Conversion {
    /// Chooses the conversion from the logical type, or from the older converted type.
    pub fn from_descriptor(column: &ColumnDescriptor) -> Conversion {
        let unit = match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(time) | LogicalType::Time(time)), _) => time.unit,
            (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIME_MILLIS) => TimeUnit::MILLIS,
            (_, ConvertedType::TIMESTAMP_MICROS | ConvertedType::TIME_MICROS) => TimeUnit::MICROS,
            (Some(LogicalType::Float16), _) => return Conversion::Float16,
            (_, ConvertedType::DATE) => return Conversion::Days,
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => return Conversion::Unsigned,
            (_, ConvertedType::DECIMAL) => {
                return Conversion::Decimal {
                    divisor: libm::pow(10.0, f64::from(column.type_scale())),
                };
            }
            _ => match column.physical_type() {
                Type::INT96 => TimeUnit::MICROS,
                Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => return Conversion::Text,
                _ => return Conversion::Plain,
            },
        };
        let units_per_second = match unit {
            TimeUnit::MILLIS => 1e3,
            TimeUnit::MICROS => 1e6,
            TimeUnit::NANOS => 1e9,
        };
        Conversion::Time { units_per_second }
    }

    /// Returns the type of the converted values.
    pub fn get_column_type(self) -> ColumnType {
        match self {
            Conversion::Days | Conversion::Time { .. } => ColumnType::Date,
            Conversion::Text => ColumnType::Text,
            _ => ColumnType::Number,
        }
    }

    #[inline]
    fn convert_integer(self, signed: i64, unsigned: u64, source: &mut Vec<u8>) -> RawCell {
        let integer = if let Conversion::Unsigned = self {
            i128::from(unsigned)
        } else {
            i128::from(signed)
        };
        let number = if let Conversion::Unsigned = self {
            unsigned as f64
        } else {
            signed as f64
        };
        match self {
            Conversion::Decimal { divisor } => RawCell::Number(number / divisor),
            Conversion::Days => RawCell::Date(number * SECONDS_PER_DAY),
            Conversion::Time { units_per_second } => {
                // Whole seconds stay exact although nanoseconds since 1970 exceed 2^53.
                let divisor = units_per_second as i64;
                RawCell::Date(
                    (signed / divisor) as f64 + (signed % divisor) as f64 / units_per_second,
                )
            }
            // The digits keep large identifiers distinct.
            _ if number.abs() >= MAX_EXACT_INTEGER => {
                RawCell::store_text(integer.to_string().as_bytes(), source)
            }
            _ => RawCell::Number(number),
        }
    }

    #[inline]
    fn convert_bytes(self, bytes: &[u8], source: &mut Vec<u8>) -> RawCell {
        match (self, bytes) {
            (Conversion::Float16, &[low, high]) => {
                RawCell::Number(half::f16::from_le_bytes([low, high]).into())
            }
            (Conversion::Decimal { divisor }, [first, rest @ ..]) => {
                let append_byte = |number: f64, &byte: &u8| 256.0 * number + f64::from(byte);
                RawCell::Number(
                    rest.iter()
                        .fold(f64::from(first.cast_signed()), append_byte)
                        / divisor,
                )
            }
            _ => RawCell::store_text(bytes, source),
        }
    }
}

/// The values of some rows in one leaf column.
pub(super) struct ColumnBatch {
    /// The values and nulls. A null or empty list has none.
    values: Vec<RawCell>,
    /// The end of each row in `values`, if the column holds lists.
    row_ends: Option<Vec<usize>>,
}

impl ColumnBatch {
    /// Reads up to `max_row_count` rows of `column`, and appends their texts to `source`.
    pub fn read(
        reader: &mut ColumnReader,
        column: &ColumnDescriptor,
        max_row_count: usize,
        source: &mut Vec<u8>,
    ) -> Result<ColumnBatch, InputError> {
        use RawCell::Number;
        let conversion = Conversion::from_descriptor(column);
        macro_rules! read {
            ($reader:expr, $convert:expr) => {
                ColumnBatch::read_typed($reader, column, max_row_count, $convert)
            };
        }
        match reader {
            ColumnReader::BoolColumnReader(reader) => read!(reader, |value| Number(value.into())),
            ColumnReader::FloatColumnReader(reader) => read!(reader, |value| Number(value.into())),
            ColumnReader::DoubleColumnReader(reader) => read!(reader, Number),
            ColumnReader::Int32ColumnReader(reader) => {
                read!(reader, |value| conversion.convert_integer(
                    value.into(),
                    value.cast_unsigned().into(),
                    source
                ))
            }
            ColumnReader::Int64ColumnReader(reader) => read!(reader, |value| conversion
                .convert_integer(value, value.cast_unsigned(), source)),
            ColumnReader::Int96ColumnReader(reader) => read!(reader, |value| conversion
                .convert_integer(value.to_micros(), 0, source)),
            ColumnReader::ByteArrayColumnReader(reader) => {
                read!(reader, |value| conversion
                    .convert_bytes(value.data(), source))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                read!(reader, |value| conversion
                    .convert_bytes(value.data(), source))
            }
        }
    }

    fn read_typed<T: DataType>(
        reader: &mut ColumnReaderImpl<T>,
        column: &ColumnDescriptor,
        max_row_count: usize,
        convert: impl FnMut(T::T) -> RawCell,
    ) -> Result<ColumnBatch, InputError> {
        let mut definition_levels = Vec::new();
        let mut repetition_levels = Vec::new();
        let mut values = Vec::new();
        let (_, value_count, level_count) = reader
            .read_records(
                max_row_count,
                Some(&mut definition_levels),
                Some(&mut repetition_levels),
                &mut values,
            )
            .map_err(create_read_error)?;
        let is_list = column.max_rep_level() > 0;
        let mut values = values.into_iter().map(convert);
        if !is_list && value_count == level_count {
            return Ok(ColumnBatch {
                values: values.collect(),
                row_ends: None,
            });
        }
        let value_level = column.max_def_level();
        let null_level = column.repeated_ancestor_def_level();
        let mut cells = Vec::with_capacity(level_count);
        let mut row_ends = Vec::new();
        for (index, &level) in definition_levels.iter().enumerate() {
            if level == value_level {
                cells.push(values.next().unwrap_or(RawCell::MISSING));
            } else if level >= null_level {
                cells.push(RawCell::MISSING);
            }
            if is_list
                && repetition_levels
                    .get(index + 1)
                    .is_none_or(|&next| next == 0)
            {
                row_ends.push(cells.len());
            }
        }
        Ok(ColumnBatch {
            values: cells,
            row_ends: is_list.then_some(row_ends),
        })
    }

    /// Returns the number of rows.
    pub fn count_rows(&self) -> usize {
        self.row_ends.as_ref().map_or(self.values.len(), Vec::len)
    }

    /// Returns the value of each row, unless the column holds lists.
    pub fn get_scalars(&self) -> Option<&[RawCell]> {
        self.row_ends.is_none().then_some(&self.values)
    }

    /// Returns the values of the row `index`: one, or the elements of a list.
    pub fn get_row(&self, index: usize) -> &[RawCell] {
        let Some(row_ends) = &self.row_ends else {
            return &self.values[index..=index];
        };
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| row_ends[previous]);
        &self.values[start..row_ends[index]]
    }
}
