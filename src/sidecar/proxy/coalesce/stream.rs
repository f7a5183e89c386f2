//! From a watch's bytes to the queue's events. What cannot be read passes through unchanged.

use std::time::Instant;

use super::queue::{Queue, Role};
use crate::api::{
    Unreadable,
    event::{Decoder, EventKind, Frame},
    media::Encoding,
    object::{Origin, Shown},
};

pub struct Thinner {
    pub queue: Queue,
    /// `None` once the stream has turned out unreadable, or has ended.
    decoder: Option<Decoder>,
}

impl Thinner {
    pub fn new(encoding: Encoding, queue: Queue) -> Self {
        Self {
            queue,
            decoder: Some(Decoder::new(encoding, Origin::new("", ""))),
        }
    }

    pub fn feed(&mut self, chunk: &[u8], now: Instant, out: &mut Vec<u8>) {
        let Some(decoder) = &mut self.decoder else {
            return out.extend_from_slice(chunk);
        };
        let (carried, mut framed, mut is_readable) = (decoder.partial().len(), 0, true);
        let cut = decoder.feed(chunk, |frame| {
            framed += frame.bytes.len();
            let role = role(frame).ok().filter(|_| is_readable);
            is_readable = role.is_some();
            self.queue
                .push(role.unwrap_or(Role::Other), frame.bytes, now, out);
            Ok(())
        });
        if cut.is_err() || !is_readable {
            self.finish(now, out);
        }
        if cut.is_err() {
            // The bytes that made it fail were neither emitted nor kept.
            out.extend_from_slice(&chunk[framed.saturating_sub(carried)..]);
        }
    }

    /// The memory that it keeps between two chunks.
    pub fn held(&self) -> usize {
        self.queue.held() + self.decoder.as_ref().map_or(0, Decoder::held)
    }

    /// Lets out the events that wait. If it keeps none, the rest of the stream passes unchanged.
    pub fn shed(&mut self, now: Instant, out: &mut Vec<u8>) {
        match self.queue.held() {
            0 => self.finish(now, out),
            _ => self.queue.reset(now, out),
        }
    }

    /// Lets out everything, the start of an unfinished event too.
    pub fn finish(&mut self, now: Instant, out: &mut Vec<u8>) {
        self.queue.flush(now, out);
        if let Some(decoder) = self.decoder.take() {
            out.extend_from_slice(decoder.partial());
        }
    }
}

fn role(frame: Frame<'_>) -> Result<Role, Unreadable> {
    let event = frame.event()?;
    let role_of = match event.kind {
        EventKind::Modified => Role::Modified,
        EventKind::Deleted => Role::Deleted,
        EventKind::Bookmark => return Ok(Role::Bookmark),
        EventKind::Added | EventKind::Error => return Ok(Role::Other),
    };
    Ok(match event.shown()? {
        Shown::Object(object) if !object.name.is_empty() => {
            let mut id = blake3::Hasher::new();
            id.update(object.namespace.as_bytes())
                .update(b"/")
                .update(object.name.as_bytes());
            role_of(id.finalize().into())
        }
        // A table is for a person, who wants every line.
        _ => Role::Other,
    })
}
