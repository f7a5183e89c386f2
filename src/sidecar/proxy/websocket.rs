//! Serving a plain watch to a client that has asked for it over WebSocket, as the apiserver would.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::BoxError;

use super::body::Body;
use crate::{
    api::{
        Unreadable,
        websocket::{
            Opcode, Unframer, {self},
        },
    },
    memory::{Charge, SMALL, Use},
};

/// From RFC 6455.
const KEY_SUFFIX: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const NORMAL_CLOSURE: [u8; 2] = 1000u16.to_be_bytes();

/// Any reply but that to an accepted watch, and any to a request for no WebSocket, stays as it is.
pub fn upgrade(request: &Parts, reply: Response<Body>) -> Response<Body> {
    let key =
        websocket::plain_handshake(&request.headers).filter(|_| reply.status() == StatusCode::OK);
    let Some((key, caller)) = key.zip(request.extensions.get::<OnUpgrade>()) else {
        return reply;
    };
    let accept = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key, KEY_SUFFIX].concat());
    let Ok(accept) = HeaderValue::try_from(BASE64_STANDARD.encode(accept)) else {
        return reply;
    };
    let (mut head, events) = reply.into_parts();
    tokio::spawn(converse(caller.clone(), events));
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

/// A watch that breaks off ends without a close frame, as a lost connection does.
async fn converse(caller: OnUpgrade, mut events: Body) -> Result<(), BoxError> {
    let mut socket = TokioIo::new(caller.await?);
    let (mut lines, mut controls) = (Lines::new(), Controls::default());
    let (mut received, mut out) = ([0; 256], Vec::new());
    while !controls.is_closing {
        tokio::select! {
            frame = events.frame() => match frame.transpose()? {
                Some(frame) => lines.feed(&frame.into_data().unwrap_or_default(), &mut out),
                None => controls.is_closing = true,
            },
            length = socket.read(&mut received) => match length? {
                0 => return Ok(()),
                length => controls.feed(&received[..length], &mut out)?,
            },
        }
        let mut unwritten = Charge::new(Use::Unwritten);
        unwritten.record(out.len());
        socket.write_all(&out).await?;
        socket.flush().await?;
        out.clear();
        out.shrink_to(SMALL);
    }
    // The stream is parked by the time that the client opens its next watch.
    drop(events);
    let mut close = Vec::new();
    websocket::put(&mut close, Opcode::Close, true, &NORMAL_CLOSURE);
    socket.write_all(&close).await?;
    Ok(socket.shutdown().await?)
}

/// Makes a message of each line. One that the budget has no room for goes in several frames.
struct Lines {
    unsent: Vec<u8>,
    charge: Charge,
    opcode: Opcode,
}

impl Lines {
    fn new() -> Self {
        Self {
            unsent: Vec::new(),
            charge: Charge::new(Use::Item),
            opcode: Opcode::Text,
        }
    }

    fn feed(&mut self, chunk: &[u8], out: &mut Vec<u8>) {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            let is_final = part.ends_with(b"\n");
            if is_final && self.unsent.is_empty() {
                let opcode = std::mem::replace(&mut self.opcode, Opcode::Text);
                websocket::put(out, opcode, true, part);
                continue;
            }
            self.unsent.extend_from_slice(part);
            if is_final || !self.charge.cover(self.unsent.capacity()) {
                websocket::put(out, self.opcode, is_final, &self.unsent);
                self.opcode = if is_final {
                    Opcode::Text
                } else {
                    Opcode::Continuation
                };
                self.unsent.clear();
                self.unsent.shrink_to(SMALL);
                self.charge.record(0);
            }
        }
    }
}

/// Answers the client's pings. Its messages mean nothing on a watch.
#[derive(Default)]
struct Controls {
    frames: Unframer,
    ping: Vec<u8>,
    is_closing: bool,
}

impl Controls {
    fn feed(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), Unreadable> {
        self.frames.feed(chunk, |piece| {
            match piece.header.opcode {
                Opcode::Ping => {
                    self.ping.extend(piece.unmasked());
                    if piece.ends_frame() {
                        websocket::put(out, Opcode::Pong, true, &std::mem::take(&mut self.ping));
                    }
                }
                Opcode::Close => self.is_closing |= piece.ends_frame(),
                _ => {}
            }
            Ok(())
        })
    }
}
