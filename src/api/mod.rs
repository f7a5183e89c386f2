//! The Kubernetes wire format. No I/O.

pub mod body;
pub mod discovery;
pub mod event;
mod frames;
pub mod gzip;
pub mod json;
pub mod list;
pub mod media;
pub mod object;
pub mod protobuf;
pub mod reply;
pub mod resource;
pub mod route;
pub mod selector;
pub mod status;
#[cfg(test)]
mod tests;
mod version;

pub use version::ResourceVersion;

/// The largest object, list item or watch event that is read. Managed fields and base64 make a
/// stored object larger on the wire than the request that wrote it.
pub const MAX_OBJECT: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the content is malformed, too large, or in an unknown encoding")]
pub struct Unreadable;

fn yaml<T: serde::de::DeserializeOwned>(text: &[u8]) -> Result<T, Unreadable> {
    serde_saphyr::from_slice(text).map_err(|_| Unreadable)
}
