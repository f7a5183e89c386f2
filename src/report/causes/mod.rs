//! Why requests are still forwarded.

mod changes;
mod failure;
mod history;
mod lines;
mod protobuf;
mod target;
mod targets;
#[cfg(test)]
mod tests;
mod text;
mod wording;

pub use lines::{CauseLine, Causes};
pub use targets::Targets;
