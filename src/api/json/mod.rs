//! Reading JSON in place, without building a tree.
//!
//! Every relayed list and watch event is read, but only for a few fields of its metadata. So this
//! code skips values rather than parses them, and returns slices of the input.
//!
//! It relies on the apiserver to write valid JSON, and does not validate what it skips. Invalid
//! input gives an error or a meaningless slice, and never a panic.
//!
//! Start with `members.rs`, the cursor that callers use. `scan.rs` finds where a value ends.
//! `canonical.rs` and `layout.rs` rewrite a whole document.

mod canonical;
mod layout;
mod members;
mod scan;

pub use canonical::canonical;
pub use layout::{compact, indent};
pub use members::{Members, elements, string, string_member};
pub use scan::{Scanner, value};
