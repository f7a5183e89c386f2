//! Parses the apiserver's legacy format: `TIME AUDIT: id="…" method="…" …`.

use super::{Event, Stage, Timestamp, partial_json::text_of};
use crate::api::json;

const MARKER: &[u8] = b"AUDIT: id=\"";

/// A line in the legacy format.
pub struct Line<'a> {
    /// The text before the [`MARKER`], which has the time.
    prefix: &'a [u8],
    /// The rest of the line, starting with the marker.
    fields: &'a [u8],
}

impl<'a> Line<'a> {
    /// Returns `None` unless the line has the legacy format's marker before offset `json_start`.
    pub fn recognise(line: &'a [u8], json_start: usize) -> Option<Self> {
        if json_start < MARKER.len() {
            return None;
        }
        let marker_start = memchr::memmem::find(&line[..json_start], MARKER)?;
        let (prefix, fields) = line.split_at(marker_start);
        Some(Self { prefix, fields })
    }

    /// Whether the line ends anywhere but at the closing quote of a value.
    pub fn is_truncated(&self) -> bool {
        !self.fields.trim_ascii_end().ends_with(b"\"")
    }

    /// Reads the fields, up to the first one that is damaged.
    pub fn parse(&self) -> Event<'a> {
        let mut event = Event {
            received: Timestamp::find_in_prefix(self.prefix),
            bytes: (self.prefix.len() + self.fields.trim_ascii_end().len() + 1) as u64,
            ..Event::default()
        };
        let mut rest = self.fields;
        // Go quotes strings as JSON does, except for control characters.
        while let Some(equals) = memchr::memchr(b'=', rest)
            && let Ok(quoted) = json::value(&rest[equals + 1..])
        {
            let key = rest[..equals]
                .rsplit(|byte| *byte == b' ')
                .next()
                .unwrap_or_default();
            let value = text_of(quoted);
            match key {
                b"id" => event.id = value,
                b"stage" => event.stage = Stage::from_name(&value),
                b"ip" => event.source_ip = value,
                b"method" => event.verb = value,
                b"user" => event.user = value,
                b"as" if value != "<self>" => event.impersonated_user = value,
                b"user-agent" => event.user_agent = value,
                b"uri" => event.uri = value,
                b"response" => event.code = value.parse().ok(),
                _ => {}
            }
            rest = &rest[equals + 1 + quoted.len()..];
        }
        event
    }
}
