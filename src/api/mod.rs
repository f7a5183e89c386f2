//! The Kubernetes wire format. No I/O.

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
mod blank;
pub mod body;
pub mod discovery;
pub mod event;
mod frames;
pub mod gzip;
pub mod id;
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

/// The largest object, list item or watch event that is read. Managed fields and base64 make a
/// stored object larger on the wire than the request that wrote it.
pub const MAX_OBJECT: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the content is malformed, too large, or in an unknown encoding")]
pub struct Unreadable;

/// Adds `bytes` to a buffer of at most `limit`. It grows by half at a time, and never past that.
fn keep(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) -> Result<(), Unreadable> {
    let length = buffer.len() + bytes.len();
    if length > limit {
        return Err(Unreadable);
    }
    if length > buffer.capacity() {
        buffer.reserve_exact(limit.min(length + length / 2) - buffer.len());
    }
    buffer.extend_from_slice(bytes);
    Ok(())
}
