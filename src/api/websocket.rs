//! WebSocket frames (RFC 6455), in which a watch sends one event a message.

use http::{HeaderMap, header};

use super::{
    Unreadable,
    media::{Encoding, accepts},
};

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
/// An extension sets these, and then the payload can't be read.
const RESERVED: u8 = 0x70;
const LONGEST_HEADER: usize = 14;
const LONGEST_CONTROL: u64 = 125;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Continuation = 0,
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub opcode: Opcode,
    /// No more frames of its message follow.
    pub is_final: bool,
    pub length: u64,
    pub mask: Option<[u8; 4]>,
}

/// Some of a frame's payload, still masked. A frame without a payload gives one empty piece.
pub struct Piece<'a> {
    pub header: Header,
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// Takes frames apart as they stream past, and holds no payload.
#[derive(Default)]
pub struct Unframer {
    header: Vec<u8>,
    /// The frame that has begun, and how much of its payload has passed.
    current: Option<(Header, u64)>,
}

impl Piece<'_> {
    pub fn ends_frame(&self) -> bool {
        self.offset + self.bytes.len() as u64 == self.header.length
    }

    pub fn unmasked(&self) -> impl Iterator<Item = u8> {
        let mask = self.header.mask.unwrap_or_default();
        let mask = mask.into_iter().cycle().skip((self.offset % 4) as usize);
        self.bytes.iter().zip(mask).map(|(byte, mask)| byte ^ mask)
    }
}

impl Unframer {
    /// After an error the stream's position is lost.
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        mut emit: impl FnMut(Piece<'_>) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        while !chunk.is_empty() {
            let Some((header, offset)) = self.current.or(self.begin(&mut chunk)?) else {
                continue;
            };
            let length = (header.length - offset).min(chunk.len() as u64);
            let (bytes, rest) = chunk.split_at(length as usize);
            let piece = Piece {
                header,
                offset,
                bytes,
            };
            (chunk, self.current) = (
                rest,
                (!piece.ends_frame()).then_some((header, offset + length)),
            );
            if length > 0 || header.length == 0 {
                emit(piece)?;
            }
        }
        Ok(())
    }

    /// Takes what `chunk` has of the next header, unless a frame is under way.
    fn begin(&mut self, chunk: &mut &[u8]) -> Result<Option<(Header, u64)>, Unreadable> {
        if self.current.is_some() {
            return Ok(None);
        }
        let had = self.header.len();
        self.header.extend(chunk.iter().take(LONGEST_HEADER - had));
        let parsed = parse(&self.header)?;
        let taken = parsed.map_or(self.header.len(), |(_, length)| length) - had;
        *chunk = &chunk[taken..];
        if parsed.is_some() {
            self.header.clear();
        }
        Ok(parsed.map(|(header, _)| (header, 0)))
    }
}

/// A header and its length, or `None` if `bytes` end first.
fn parse(bytes: &[u8]) -> Result<Option<(Header, usize)>, Unreadable> {
    let [first, second, rest @ ..] = bytes else {
        return Ok(None);
    };
    let opcode = match first & (RESERVED | 0x0f) {
        0 => Opcode::Continuation,
        1 => Opcode::Text,
        2 => Opcode::Binary,
        8 => Opcode::Close,
        9 => Opcode::Ping,
        10 => Opcode::Pong,
        _ => return Err(Unreadable),
    };
    let (short, is_masked) = (second & !MASKED, second & MASKED != 0);
    let digits = match short {
        126 => 2,
        127 => 8,
        _ => 0,
    };
    let Some(rest) = rest.get(..digits + 4 * usize::from(is_masked)) else {
        return Ok(None);
    };
    let (long, mask) = rest.split_at(digits);
    let length = match long {
        [] => short.into(),
        _ => long.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)),
    };
    let header = Header {
        opcode,
        is_final: first & FINAL != 0,
        length,
        mask: mask.try_into().ok(),
    };
    // Control frames go unread, so a false length there would hide the events behind it.
    let is_control = matches!(opcode, Opcode::Close | Opcode::Ping | Opcode::Pong);
    if is_control && (length > LONGEST_CONTROL || !header.is_final) {
        return Err(Unreadable);
    }
    Ok(Some((header, 2 + rest.len())))
}

/// The key of a request for a WebSocket that the apiserver would grant and fill with JSON. A
/// subprotocol could change the messages, or carry credentials.
pub fn plain_handshake(headers: &HeaderMap) -> Option<&[u8]> {
    let value = |name| headers.get(name).map_or(&[][..], |it| it.as_bytes());
    let mut options = value(header::CONNECTION).split(|byte| *byte == b',');
    let is_plain = value(header::UPGRADE).eq_ignore_ascii_case(b"websocket")
        && options.any(|option| option.trim_ascii().eq_ignore_ascii_case(b"upgrade"))
        && value(header::SEC_WEBSOCKET_VERSION) == b"13"
        && value(header::ORIGIN).contains(&b'/')
        && !headers.contains_key(header::SEC_WEBSOCKET_PROTOCOL)
        && !["protobuf", "cbor", "yaml"]
            .iter()
            .any(|it| accepts(headers, it));
    Some(value(header::SEC_WEBSOCKET_KEY)).filter(|key| is_plain && !key.is_empty())
}

/// Appends a frame as a server sends it.
pub fn put(out: &mut Vec<u8>, opcode: Opcode, is_final: bool, payload: &[u8]) {
    out.push(opcode as u8 | if is_final { FINAL } else { 0 });
    match u16::try_from(payload.len()) {
        Ok(short @ ..126) => out.push(short as u8),
        Ok(medium) => out.extend([126].into_iter().chain(medium.to_be_bytes())),
        Err(_) => out.extend(
            [127]
                .into_iter()
                .chain((payload.len() as u64).to_be_bytes()),
        ),
    }
    out.extend_from_slice(payload);
}

/// Turns a watch's messages into the bytes that it has without WebSocket.
pub struct Messages {
    frames: Unframer,
    is_binary: bool,
    /// The text so far does not end with a newline.
    is_mid_line: bool,
}

impl Messages {
    pub fn new(encoding: Encoding) -> Self {
        Self {
            frames: Unframer::default(),
            is_binary: encoding == Encoding::Protobuf,
            is_mid_line: false,
        }
    }

    /// Text is JSON, and a binary message is one protobuf event without its length. A message of
    /// the other sort is an error, since a decoder could take it for an event that never ends.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let (is_binary, is_mid_line) = (self.is_binary, &mut self.is_mid_line);
        self.frames.feed(chunk, |piece| match piece.header.opcode {
            Opcode::Close | Opcode::Ping | Opcode::Pong => Ok(()),
            _ if piece.header.mask.is_some() => Err(Unreadable),
            opcode if is_binary != (opcode == Opcode::Binary) => Err(Unreadable),
            Opcode::Binary => {
                let length = u32::try_from(piece.header.length).ok();
                let length = length.filter(|_| piece.header.is_final).ok_or(Unreadable)?;
                if piece.offset == 0 {
                    emit(&length.to_be_bytes())?;
                }
                emit(piece.bytes)
            }
            Opcode::Text | Opcode::Continuation => {
                emit(piece.bytes)?;
                *is_mid_line = piece
                    .bytes
                    .last()
                    .map_or(*is_mid_line, |last| *last != b'\n');
                match piece.header.is_final && piece.ends_frame() && std::mem::take(is_mid_line) {
                    true => emit(b"\n"),
                    false => Ok(()),
                }
            }
        })
    }
}
