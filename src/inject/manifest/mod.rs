//! Injects and uninjects the workloads in a file of manifests.
//!
//! Invariants:
//!
//! - Only the documents whose pods change are touched. Every other byte passes through, and the
//!   output has the encoding of the input.
//! - A workload that is refused stays as it was, and does not stop the others.
//! - A file that cannot be parsed gives no output at all.
//! - There is no I/O. `cli` reads and writes the files.
//!
//! Start reading at [`rewrite()`]. `file.rs` parses a file, `objects.rs` finds the pods in it, and
//! `action.rs` decides what becomes of each pod. `admission.rs` predicts what ServiceAccounts and
//! LimitRanges in the files will add to a pod.

mod action;
mod admission;
mod encoding;
mod file;
mod join;
mod objects;
mod rewrite;
mod split;
#[cfg(test)]
mod tests;

pub use action::{Action, Outcome, remove_sidecar};
pub use admission::{admission_objects, disables_automount, service_account_name};
pub use join::join;
pub use rewrite::{RewrittenFile, rewrite};
