//! Watches over WebSocket (RFC 6455), on which each event is one message.
//!
//! tungstenite parses and writes the frame headers. Its message reader is not used, because that
//! buffers a whole message, and this module keeps no payload: only the bytes of one frame header.
//! The result never depends on where the network has cut the bytes into chunks.
//!
//! Start with `frames.rs`. `messages.rs` builds on it, and `handshake.rs` stands alone.

mod frames;
mod handshake;
mod messages;

pub use frames::{FrameReader, write_frame};
pub use handshake::plain_handshake;
pub use messages::WebSocketDecoder;
