//! Reads WebSocket frames as they stream past, and writes them.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::{FrameHeader, coding::OpCode};

use crate::api::Unreadable;

/// The longest frame header that RFC 6455 allows.
const MAX_HEADER: usize = 14;
/// The longest payload that RFC 6455 allows a close, a ping or a pong.
const MAX_CONTROL_PAYLOAD: u64 = 125;

/// Some or all of a frame's payload. A frame without a payload gives one empty part.
pub struct PayloadPart<'a> {
    /// The header of the frame.
    pub header: &'a FrameHeader,
    /// The length of the frame's whole payload.
    pub payload_length: u64,
    /// Where in the payload `bytes` start.
    pub offset: u64,
    /// The bytes as they were sent, so still masked if the frame has a mask.
    pub bytes: &'a [u8],
}

impl PayloadPart<'_> {
    /// Whether this is the last part of its frame.
    pub fn ends_frame(&self) -> bool {
        self.offset + self.bytes.len() as u64 == self.payload_length
    }

    /// The bytes with the frame's mask removed.
    pub fn unmasked(&self) -> impl Iterator<Item = u8> {
        let mask = self.header.mask.unwrap_or_default();
        let mask = mask.into_iter().cycle().skip((self.offset % 4) as usize);
        self.bytes.iter().zip(mask).map(|(byte, mask)| byte ^ mask)
    }
}

/// Takes frames apart as their bytes arrive, without keeping any payload.
#[derive(Default)]
pub struct FrameReader {
    /// The bytes so far of a header that is not complete.
    partial_header: Vec<u8>,
    /// The frame whose payload is not complete.
    current: Option<OpenFrame>,
}

struct OpenFrame {
    header: FrameHeader,
    payload_length: u64,
    /// How much of the payload has passed.
    offset: u64,
}

impl FrameReader {
    /// Takes the next chunk, and calls `emit` with each part of a payload in it. After an error the
    /// position in the stream is lost, so the reader must not be fed again.
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        mut emit: impl FnMut(PayloadPart<'_>) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        while !chunk.is_empty() {
            if self.current.is_none() {
                self.current = self.read_header(&mut chunk)?;
            }
            let Some(frame) = &mut self.current else {
                // The chunk has ended within a header.
                break;
            };
            let length = (frame.payload_length - frame.offset).min(chunk.len() as u64);
            let (bytes, rest) = chunk.split_at(length as usize);
            chunk = rest;
            if length > 0 || frame.payload_length == 0 {
                emit(PayloadPart {
                    header: &frame.header,
                    payload_length: frame.payload_length,
                    offset: frame.offset,
                    bytes,
                })?;
            }
            frame.offset += length;
            if frame.offset == frame.payload_length {
                self.current = None;
            }
        }
        Ok(())
    }

    /// Reads the next header, and moves `chunk` past it. Returns `None` if `chunk` ends first.
    fn read_header(&mut self, chunk: &mut &[u8]) -> Result<Option<OpenFrame>, Unreadable> {
        let from_earlier_chunks = self.partial_header.len();
        self.partial_header
            .extend(chunk.iter().take(MAX_HEADER - from_earlier_chunks));
        let mut cursor = Cursor::new(&self.partial_header);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| Unreadable)?;
        let Some((header, payload_length)) = parsed else {
            return Ok(None);
        };
        *chunk = &chunk[cursor.position() as usize - from_earlier_chunks..];
        self.partial_header.clear();
        check_header(&header, payload_length)?;
        Ok(Some(OpenFrame {
            header,
            payload_length,
            offset: 0,
        }))
    }
}

/// Refuses a frame that could hide an event.
fn check_header(header: &FrameHeader, payload_length: u64) -> Result<(), Unreadable> {
    if header.rsv1 || header.rsv2 || header.rsv3 {
        // An extension, such as compression, has changed the payload.
        return Err(Unreadable);
    }
    let is_control = matches!(header.opcode, OpCode::Control(_));
    if is_control && (payload_length > MAX_CONTROL_PAYLOAD || !header.is_final) {
        // Control frames go unread, so a false length there would hide the events behind it.
        return Err(Unreadable);
    }
    Ok(())
}

/// Appends a frame as a server sends it, without a mask. `is_final` says that it ends its message.
pub fn write_frame(out: &mut Vec<u8>, opcode: OpCode, is_final: bool, payload: &[u8]) {
    let header = FrameHeader {
        is_final,
        opcode,
        ..FrameHeader::default()
    };
    // Writing to a `Vec` cannot fail.
    let _ = header.format(payload.len() as u64, out);
    out.extend_from_slice(payload);
}
