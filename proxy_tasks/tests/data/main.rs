//! Tests of the data readers, on files that the tests generate.

mod arrays;
mod builtin;
mod columns;
mod common;
mod images;
mod leakage;
mod long_tables;
mod table_layouts;
mod targets;
