//! Collecting bytes that arrive in pieces, up to a limit.

use super::Unreadable;

/// Appends `bytes` to `buffer`, or fails if the buffer would then be longer than `limit`.
///
/// The capacity grows by half at a time and never past `limit`, where `Vec` would double it.
pub fn append_within(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) -> Result<(), Unreadable> {
    let length = buffer.len() + bytes.len();
    if length > limit {
        return Err(Unreadable);
    }
    if length > buffer.capacity() {
        let capacity = limit.min(length + length / 2);
        buffer.reserve_exact(capacity - buffer.len());
    }
    buffer.extend_from_slice(bytes);
    Ok(())
}
