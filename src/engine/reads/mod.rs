//! Keeping and replaying whole replies: lists, discovery and its like. `rules/reads/` says when.

mod documents;
mod lists;
mod observe;

pub use documents::{Documents, SentDocument};
pub use lists::{Lists, SentList};

/// Of `--max-memory`, lists may take one part in this many, and so may the documents.
const SHARE: usize = 4;
