//! Why requests are still forwarded.

mod changes;
mod lines;
mod protobuf;
mod target;
mod targets;
#[cfg(test)]
mod tests;
mod text;

pub use lines::{CauseLine, Causes};
pub use targets::Targets;
