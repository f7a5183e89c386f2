//! The apiserver's legacy format: `TIME AUDIT: id="…" method="…" …`.

use super::{Event, Stage, Timestamp, members::text};
use crate::api::json;

pub const MARK: &[u8] = b"AUDIT: id=\"";

/// `before` is what precedes the [`MARK`] on its line, and `fields` is the rest.
pub fn event<'a>(before: &[u8], mut fields: &'a [u8]) -> Event<'a> {
    let mut event = Event {
        received: Timestamp::among_words(before),
        bytes: (before.len() + fields.trim_ascii_end().len() + 1) as u64,
        ..Event::default()
    };
    // Go quotes as JSON does, but for control characters.
    while let Some(at) = memchr::memchr(b'=', fields)
        && let Ok(quoted) = json::value(&fields[at + 1..])
    {
        let value = text(quoted);
        match fields[..at]
            .rsplit(|byte| *byte == b' ')
            .next()
            .unwrap_or_default()
        {
            b"id" => event.id = value,
            b"stage" => event.stage = Stage::named(&value),
            b"ip" => event.address = value,
            b"method" => event.verb = value,
            b"user" => event.user = value,
            b"as" => event.is_impersonating = value != "<self>",
            b"user-agent" => event.agent = value,
            b"uri" => event.uri = value,
            b"response" => event.code = value.parse().unwrap_or(0),
            _ => {}
        }
        fields = &fields[at + 1 + quoted.len()..];
    }
    event
}
