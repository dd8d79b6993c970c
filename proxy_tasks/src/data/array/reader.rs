//! Decodes the elements of an array in chunks, so that no second copy of it is in memory.

use crate::data::input_file::{create_read_error, read_prefix};
use crate::data::limits::{allocate_values, check_value_count};
use crate::{InputError, require};
use ndarray::{ArrayD, ShapeBuilder};
use std::io::{ErrorKind, Read};

const CHUNK_BYTES: usize = 64 << 10;

/// The meaning of an element's bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ElementKind {
    Signed,
    Unsigned,
    Float,
    /// Bytes, padded with zeros.
    Bytes,
    /// UTF-32, padded with zeros.
    Unicode,
}

/// The type of an array's elements.
#[derive(Clone, Copy)]
pub(super) struct ElementType {
    pub kind: ElementKind,
    /// The size in bytes. It is 1, 2, 4 or 8 for a number, and at least 2 for a float.
    pub size: usize,
    pub is_big_endian: bool,
}

impl ElementType {
    /// Whether the elements are strings.
    pub fn is_text(&self) -> bool {
        matches!(self.kind, ElementKind::Bytes | ElementKind::Unicode)
    }

    /// Whether float32 represents every element exactly.
    pub fn fits_float32(&self) -> bool {
        self.size <= 2 || self.kind == ElementKind::Float && self.size == 4
    }

    /// Decodes one string element, without its padding.
    pub fn decode_text(&self, bytes: &[u8]) -> String {
        let text: String = if self.kind == ElementKind::Unicode {
            let decode_unit = if self.is_big_endian {
                u32::from_be_bytes
            } else {
                u32::from_le_bytes
            };
            let units = bytes.as_chunks().0.iter().map(|&unit| decode_unit(unit));
            units
                .map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        } else {
            crate::files::decode_cell(bytes).into_owned()
        };
        text.trim_end_matches('\0').trim().into()
    }
}

/// An array whose header has been read.
pub(in crate::data) struct ArrayReader<'a> {
    pub shape: Vec<usize>,
    pub is_fortran: bool,
    pub(super) element: ElementType,
    source: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
}

impl<'a> ArrayReader<'a> {
    /// Creates a reader of the elements that follow a header in `source`.
    pub(super) fn new(
        source: impl Read + 'a,
        shape: Vec<usize>,
        element: ElementType,
        is_fortran: bool,
    ) -> Result<Self, InputError> {
        check_value_count(&shape)?;
        Ok(ArrayReader {
            shape,
            is_fortran,
            element,
            source: Box::new(source),
            buffer: Vec::new(),
        })
    }

    /// Returns the number of elements.
    pub fn count_elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Calls `visit` with chunks of whole elements, until `count` elements have been read.
    pub fn visit_chunks(
        &mut self,
        mut count: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<(), InputError> {
        while count > 0 {
            let chunk_count = count.min(CHUNK_BYTES.div_ceil(self.element.size));
            self.buffer.resize(chunk_count * self.element.size, 0);
            self.source
                .read_exact(&mut self.buffer)
                .map_err(|error| match error.kind() {
                    ErrorKind::UnexpectedEof => create_read_error(format!(
                        "it holds fewer numbers than its shape {:?} says",
                        self.shape
                    )),
                    _ => create_read_error(error),
                })?;
            visit(&self.buffer);
            count -= chunk_count;
        }
        Ok(())
    }

    /// Appends the next `count` elements to `output`, each converted by `convert`.
    pub fn append_numbers<T>(
        &mut self,
        count: usize,
        output: &mut Vec<T>,
        convert: impl Fn(f64) -> T,
    ) -> Result<(), InputError> {
        let element = self.element;
        macro_rules! append {
            ($number:ty, $widen:expr) => {
                self.visit_chunks(count, |bytes| {
                    let elements = bytes.as_chunks().0.iter();
                    if element.is_big_endian {
                        output.extend(
                            elements.map(|&bytes| convert($widen(<$number>::from_be_bytes(bytes)))),
                        );
                    } else {
                        output.extend(
                            elements.map(|&bytes| convert($widen(<$number>::from_le_bytes(bytes)))),
                        );
                    }
                })
            };
        }
        match (element.kind, element.size) {
            (ElementKind::Float, 2) => append!(half::f16, f64::from),
            (ElementKind::Float, 4) => append!(f32, f64::from),
            (ElementKind::Float, _) => append!(f64, f64::from),
            (ElementKind::Signed, 1) => append!(i8, f64::from),
            (ElementKind::Signed, 2) => append!(i16, f64::from),
            (ElementKind::Signed, 4) => append!(i32, f64::from),
            (ElementKind::Signed, _) => append!(i64, |value| value as f64),
            (ElementKind::Unsigned, 1) => append!(u8, f64::from),
            (ElementKind::Unsigned, 2) => append!(u16, f64::from),
            (ElementKind::Unsigned, 4) => append!(u32, f64::from),
            (ElementKind::Unsigned, _) => append!(u64, |value| value as f64),
            (ElementKind::Bytes | ElementKind::Unicode, _) => Err(InputError(
                "it holds strings, not numbers; save a table with text as CSV or Parquet".into(),
            )),
        }
    }

    /// Reads the whole array, and converts each element with `convert`.
    pub fn read_numbers<T>(mut self, convert: impl Fn(f64) -> T) -> Result<ArrayD<T>, InputError> {
        let mut values = allocate_values(self.count_elements())?;
        self.append_numbers(self.count_elements(), &mut values, convert)?;
        self.finish_array(values)
    }

    /// Reads the whole array, and rounds each element to float32.
    pub fn read_float32(self) -> Result<ArrayD<f32>, InputError> {
        match self.element {
            ElementType {
                kind: ElementKind::Float,
                size: 4,
                is_big_endian: false,
            } => self.copy_float32(),
            _ => self.read_numbers(|value| value as f32),
        }
    }

    fn copy_float32(mut self) -> Result<ArrayD<f32>, InputError> {
        let mut values = allocate_values(self.count_elements())?;
        self.visit_chunks(self.count_elements(), |bytes| {
            values.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
        })?;
        self.finish_array(values)
    }

    /// Reads the whole array, and converts the bytes of each element with `convert`.
    pub fn read_elements<T>(
        mut self,
        mut convert: impl FnMut(&[u8]) -> T,
    ) -> Result<ArrayD<T>, InputError> {
        let size = self.element.size;
        let mut values = allocate_values(self.count_elements())?;
        self.visit_chunks(self.count_elements(), |bytes| {
            values.extend(bytes.chunks_exact(size).map(&mut convert))
        })?;
        self.finish_array(values)
    }

    /// Checks that the file ends here. That also verifies the checksum of a compressed file.
    pub fn check_end(&mut self) -> Result<(), InputError> {
        require!(
            read_prefix(&mut self.source, 1)?.is_empty(),
            "it holds more numbers than its shape {:?} says; copy or download it again",
            self.shape
        );
        Ok(())
    }

    /// Checks that the file ends here, and gives the shape to all `values`, in the file's order.
    pub fn finish_array<T>(mut self, values: Vec<T>) -> Result<ArrayD<T>, InputError> {
        self.check_end()?;
        ArrayD::from_shape_vec(self.shape.set_f(self.is_fortran), values).map_err(create_read_error)
    }
}
