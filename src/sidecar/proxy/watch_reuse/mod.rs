//! Keeps an upstream watch open from one of the operator's watches to the next.
//!
//! Such an upstream watch is a *stream*. At any time it either has one reader, which is the body of
//! the operator's current watch, or is parked until a renewal joins it. The engine decides which
//! watches start or join a stream, and keeps the events that a renewal has missed.
//!
//! Invariants:
//!
//! - A reader starts at the first byte of an event, and ends after the last byte of an event unless
//!   the stream fails or can't be read.
//! - A parked stream is still read, and the engine still sees each chunk.
//! - Dropping a stream tells the engine that it has closed.
//!
//! Start with [`Streams`] in `streams.rs`. `reader.rs` decides where one watch ends.

mod reader;
mod streams;

pub use reader::StreamReader;
pub use streams::Streams;
