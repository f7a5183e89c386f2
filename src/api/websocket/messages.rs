//! Turns the WebSocket messages of a watch into the bytes that it has without WebSocket.

use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use super::frames::{FrameReader, PayloadPart};
use crate::api::{Unreadable, media::Encoding};

/// Unwraps the messages of one watch, so that the ordinary event decoder can read them.
///
/// A text message is one JSON event, and gets a newline if it lacks one. A binary message is one
/// protobuf event, and gets its length put in front.
pub struct WebSocketDecoder {
    frames: FrameReader,
    is_protobuf: bool,
    /// The text so far does not end with a newline.
    is_mid_line: bool,
}

impl WebSocketDecoder {
    /// Expects the messages of a watch in `encoding`.
    pub fn new(encoding: Encoding) -> Self {
        Self {
            frames: FrameReader::default(),
            is_protobuf: encoding == Encoding::Protobuf,
            is_mid_line: false,
        }
    }

    /// Takes the next chunk from the server, and calls `emit` with the unwrapped bytes.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        self.frames.feed(chunk, |part| {
            let OpCode::Data(kind) = part.header.opcode else {
                // A close, a ping or a pong holds no event.
                return Ok(());
            };
            if part.header.mask.is_some() {
                // Only a client may mask its frames.
                return Err(Unreadable);
            }
            match kind {
                Data::Binary if self.is_protobuf => emit_protobuf(&part, &mut emit),
                Data::Text | Data::Continue if !self.is_protobuf => {
                    emit_text(&part, &mut self.is_mid_line, &mut emit)
                }
                // A decoder could take a message in another encoding for an event that never ends.
                _ => Err(Unreadable),
            }
        })
    }
}

fn emit_protobuf(
    part: &PayloadPart<'_>,
    mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
) -> Result<(), Unreadable> {
    if !part.header.is_final {
        // The length of a message in several frames is not known at its start.
        return Err(Unreadable);
    }
    let length = u32::try_from(part.payload_length).map_err(|_| Unreadable)?;
    if part.offset == 0 {
        emit(&length.to_be_bytes())?;
    }
    emit(part.bytes)
}

fn emit_text(
    part: &PayloadPart<'_>,
    is_mid_line: &mut bool,
    mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
) -> Result<(), Unreadable> {
    emit(part.bytes)?;
    if let Some(last) = part.bytes.last() {
        *is_mid_line = *last != b'\n';
    }
    let ends_message = part.header.is_final && part.ends_frame();
    if ends_message && *is_mid_line {
        *is_mid_line = false;
        emit(b"\n")?;
    }
    Ok(())
}
