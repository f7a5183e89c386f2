//! Serves a plain watch to a client that has asked for it over WebSocket, as the apiserver would.
//!
//! tungstenite supplies the handshake and the frame headers. Its `WebSocketStream` is not used,
//! because that buffers whole frames outside the memory budget.

use std::io;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::{
    handshake::derive_accept_key,
    protocol::frame::coding::{CloseCode, Control, Data, OpCode},
};

use super::body::Body;
use crate::{
    api::{
        Unreadable,
        websocket::{FrameReader, plain_handshake, write_frame},
    },
    memory::{Charge, MemoryUse, UNCHARGED_BYTES},
    upstream::BodyError,
};

/// Why a WebSocket ended without a close frame.
#[derive(Debug, thiserror::Error)]
enum WebSocketError {
    #[error(transparent)]
    Upgrade(#[from] hyper::Error),
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Watch(#[from] BodyError),
    #[error(transparent)]
    ClientFrame(#[from] Unreadable),
}

/// If `request` asks for a WebSocket and `reply` accepts the watch, turns the reply into a 101 and
/// sends the events from a task. Otherwise returns the reply as it is.
pub fn upgrade_if_asked(request: &Parts, reply: Response<Body>) -> Response<Body> {
    if reply.status() != StatusCode::OK {
        return reply;
    }
    let Some(key) = plain_handshake(&request.headers) else {
        return reply;
    };
    let Some(caller) = request.extensions.get::<OnUpgrade>() else {
        return reply;
    };
    let Ok(accept) = HeaderValue::try_from(derive_accept_key(key)) else {
        return reply;
    };
    let (mut head, events) = reply.into_parts();
    tokio::spawn(send_events(caller.clone(), events));
    head.status = StatusCode::SWITCHING_PROTOCOLS;
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.extend([
        (header::CONNECTION, HeaderValue::from_static("Upgrade")),
        (header::UPGRADE, HeaderValue::from_static("websocket")),
        (header::SEC_WEBSOCKET_ACCEPT, accept),
    ]);
    Response::from_parts(head, Body::Whole(Bytes::new()))
}

/// Sends `events` until they end or the client closes. A watch that fails ends without a close
/// frame, as a lost connection does.
async fn send_events(caller: OnUpgrade, mut events: Body) -> Result<(), WebSocketError> {
    let mut socket = TokioIo::new(caller.await?);
    let mut encoder = LineEncoder::new();
    let mut client = ClientFrames::default();
    let mut received = [0; 256];
    let mut out = Vec::new();
    while !client.has_closed {
        tokio::select! {
            frame = events.frame() => {
                let Some(frame) = frame else { break };
                encoder.feed(&frame?.into_data().unwrap_or_default(), &mut out);
            }
            length = socket.read(&mut received) => match length? {
                0 => return Ok(()),
                length => client.feed(&received[..length], &mut out)?,
            },
        }
        let mut unwritten = Charge::new(MemoryUse::Unwritten);
        unwritten.record(out.len());
        socket.write_all(&out).await?;
        socket.flush().await?;
        out.clear();
        out.shrink_to(UNCHARGED_BYTES);
    }
    // This parks the stream, which must happen before the client opens its next watch.
    drop(events);
    let code = u16::from(CloseCode::Normal).to_be_bytes();
    write_frame(&mut out, OpCode::Control(Control::Close), true, &code);
    socket.write_all(&out).await?;
    Ok(socket.shutdown().await?)
}

/// Makes a text message of each line. A line for which the budget has no room goes in several
/// frames.
struct LineEncoder {
    /// The part of the current line that is in no frame yet.
    unsent: Vec<u8>,
    charge: Charge,
    /// `Text` at the start of a message, and `Continue` after its first frame.
    next_opcode: Data,
}

impl LineEncoder {
    fn new() -> Self {
        Self {
            unsent: Vec::new(),
            charge: Charge::new(MemoryUse::Decoding),
            next_opcode: Data::Text,
        }
    }

    /// Takes the next chunk of the watch, and appends the frames that are ready to `out`.
    fn feed(&mut self, chunk: &[u8], out: &mut Vec<u8>) {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            let ends_line = part.ends_with(b"\n");
            if ends_line && self.unsent.is_empty() {
                write_frame(out, self.take_opcode(ends_line), ends_line, part);
                continue;
            }
            self.unsent.extend_from_slice(part);
            if ends_line || !self.charge.try_resize(self.unsent.capacity()) {
                write_frame(out, self.take_opcode(ends_line), ends_line, &self.unsent);
                self.unsent.clear();
                self.unsent.shrink_to(UNCHARGED_BYTES);
                self.charge.record(0);
            }
        }
    }

    /// Returns the opcode for a frame that is about to be written, and moves on to the next.
    fn take_opcode(&mut self, ends_message: bool) -> OpCode {
        let opcode = OpCode::Data(self.next_opcode);
        self.next_opcode = if ends_message {
            Data::Text
        } else {
            Data::Continue
        };
        opcode
    }
}

/// Reads what the client sends, to answer its pings and notice its close frame.
#[derive(Default)]
struct ClientFrames {
    frames: FrameReader,
    /// The payload so far of a ping, which the pong repeats.
    ping: Vec<u8>,
    has_closed: bool,
}

impl ClientFrames {
    /// Takes the next bytes from the client, and appends any pongs to `out`.
    fn feed(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), Unreadable> {
        self.frames.feed(chunk, |part| {
            match part.header.opcode {
                OpCode::Control(Control::Ping) => {
                    self.ping.extend(part.unmasked());
                    if part.ends_frame() {
                        write_frame(out, OpCode::Control(Control::Pong), true, &self.ping);
                        self.ping.clear();
                    }
                }
                OpCode::Control(Control::Close) if part.ends_frame() => self.has_closed = true,
                // A client's messages mean nothing on a watch.
                _ => {}
            }
            Ok(())
        })
    }
}
