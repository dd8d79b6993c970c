//! The binary layouts of each format version.
//!
//! Postcard stores no field names, so these types are frozen: they are separate from the live
//! types, and a released one never changes. A new layout needs a new module and a migration.

pub(super) mod conversion;
pub(super) mod v1;
pub(super) mod v2;
pub(super) mod v3;
pub(super) mod v4;

/// The version that this build writes, stored as SQLite's `user_version`.
pub(super) const CURRENT_VERSION: i32 = 4;
