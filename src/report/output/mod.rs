//! The forms in which a report is printed, other than JSON.
//!
//! Start at [`text`], which has the tables for a terminal. [`rbac`] has the roles of `--rbac`.
//!
//! The names in a report come from the network. So each is escaped before it reaches a terminal,
//! and checked before it goes into a role.

mod comparison;
mod floods;
mod rbac;
mod text;

pub use rbac::UnknownAccount;
