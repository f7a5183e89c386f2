//! The Kubernetes wire format: reading what passes between a client and the apiserver.
//!
//! # Invariants
//!
//! - There is no I/O and no clock here. Functions take bytes and headers, and return values.
//! - No input causes a panic. What can't be read gives [`Unreadable`], and the caller decides what
//!   is safe to do then.
//! - Memory is bounded. Lists and watches are read as they stream past, one object at a time, and
//!   an object may take at most [`MAX_OBJECT`] bytes.
//! - No schema is needed, except for a few fixed kinds such as Lease and Status. Custom resources
//!   and built-in kinds go through the same code.
//! - The fuzz crate includes this folder by path. So the folder imports nothing from the rest of
//!   `src/`, and uses only the crates in `fuzz/Cargo.toml`.
//!
//! # Where to start
//!
//! | To see | Read |
//! |---|---|
//! | What a request asks for | [`route`], then [`media`], [`body`], [`selector`] and [`impersonation`] |
//! | What a reply holds | [`reply`], then [`object`] and [`status`] |
//! | When two objects are in the same state | `object/digest.rs` |
//! | Which fields an event has changed | [`fields`] |
//! | Whether admission replaced a value | [`values`] |
//! | Lists and watches | [`list`], [`event`] and [`websocket`] |
//! | The encodings | [`json`], [`protobuf`], [`yaml`] and [`gzip`] |
//! | Particular kinds | [`lease`], [`discovery`] and [`rules_review`] |

// Pure code: `clippy.toml` lists the I/O, clocks and tasks that it may not use.
#![cfg_attr(
    not(test),
    deny(
        clippy::disallowed_macros,
        clippy::disallowed_methods,
        clippy::disallowed_types
    )
)]

pub mod account;
pub mod body;
mod buffer;
pub mod discovery;
mod emptiness;
pub mod event;
pub mod fields;
mod frames;
pub mod gzip;
pub mod id;
pub mod impersonation;
pub mod json;
pub mod lease;
pub mod list;
pub mod media;
pub mod object;
pub mod protobuf;
pub mod quantity;
pub mod reply;
pub mod resource;
pub mod route;
pub mod rules_review;
pub mod selector;
pub mod status;
#[cfg(test)]
mod tests;
pub mod values;
mod version;
pub mod websocket;
pub mod yaml;

pub use version::ResourceVersion;

/// The size in bytes of the largest object, list item or watch event that is read.
///
/// This is more than [`body::MAX_BODY`], because managed fields and base64 make a stored object
/// larger on the wire than the request that wrote it.
pub const MAX_OBJECT: usize = 8 << 20;

/// The error of every reader in this folder.
///
/// It keeps no source, because a parser's message can quote the input, and the contents of
/// objects must never reach a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the content is malformed, too large, or in an unknown encoding")]
pub struct Unreadable;
