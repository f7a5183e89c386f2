//! Cuts a watch's bytes into events for the queue. What can't be read passes through unchanged.

use std::time::Instant;

use super::queue::{EventClass, Queue};
use crate::api::{
    Unreadable,
    event::{EventDecoder, EventKind, Frame},
    media::Encoding,
    object::{ExpectedForm, ReplyObjects},
};

/// Coalesces the bytes of one watch. Methods append what may leave to `out`.
pub struct Coalescer {
    /// The events that have been cut out and are delayed.
    pub queue: Queue,
    /// `None` once the watch has turned out unreadable, or has ended.
    decoder: Option<EventDecoder>,
}

impl Coalescer {
    /// A coalescer for a watch in `encoding`.
    pub fn new(encoding: Encoding, queue: Queue) -> Self {
        Self {
            queue,
            decoder: Some(EventDecoder::new(encoding, ExpectedForm::new("", ""))),
        }
    }

    /// Takes the next chunk of the watch. The first unreadable event ends coalescing for good.
    pub fn feed(&mut self, chunk: &[u8], now: Instant, out: &mut Vec<u8>) {
        let Some(decoder) = &mut self.decoder else {
            out.extend_from_slice(chunk);
            return;
        };
        let bytes_from_earlier_chunks = decoder.partial().len();
        let mut bytes_in_events = 0;
        let mut is_readable = true;
        let decoded = decoder.feed(chunk, |frame| {
            bytes_in_events += frame.bytes.len();
            let class = match classify(frame) {
                Ok(class) if is_readable => class,
                _ => {
                    is_readable = false;
                    EventClass::Other
                }
            };
            self.queue.push(class, frame.bytes, now, out);
            Ok(())
        });
        if decoded.is_err() {
            self.finish(now, out);
            // The decoder has neither emitted nor kept the bytes on which it failed.
            let consumed = bytes_in_events.saturating_sub(bytes_from_earlier_chunks);
            out.extend_from_slice(&chunk[consumed..]);
        } else if !is_readable {
            self.finish(now, out);
        }
    }

    /// The bytes that are kept between two chunks.
    pub fn memory_used(&self) -> usize {
        self.queue.memory_used() + self.decoder.as_ref().map_or(0, EventDecoder::held)
    }

    /// Empties the queue. If that is already empty, gives up coalescing to free the decoder too.
    pub fn free_memory(&mut self, now: Instant, out: &mut Vec<u8>) {
        if self.queue.memory_used() > 0 {
            self.queue.reset(now, out);
        } else {
            self.finish(now, out);
        }
    }

    /// Sends everything, even the start of an unfinished event. Later chunks pass unchanged.
    pub fn finish(&mut self, now: Instant, out: &mut Vec<u8>) {
        self.queue.flush(now, out);
        if let Some(decoder) = self.decoder.take() {
            out.extend_from_slice(decoder.partial());
        }
    }
}

fn classify(frame: Frame<'_>) -> Result<EventClass, Unreadable> {
    let event = frame.event()?;
    let class_with_id = match event.kind {
        EventKind::Modified => EventClass::Modified,
        EventKind::Deleted => EventClass::Deleted,
        EventKind::Bookmark => return Ok(EventClass::Bookmark),
        EventKind::Added | EventKind::Error => return Ok(EventClass::Other),
    };
    match event.shown()? {
        ReplyObjects::Object(object) if !object.name.is_empty() => {
            let mut id = blake3::Hasher::new();
            id.update(object.namespace.as_bytes());
            id.update(b"/");
            id.update(object.name.as_bytes());
            Ok(class_with_id(id.finalize().into()))
        }
        // A table is for a person, who wants every line.
        _ => Ok(EventClass::Other),
    }
}
