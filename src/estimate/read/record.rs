//! Parses a JSON object in one pass, before it is known whether it is an event or wraps some.

use super::{
    Event, Timestamp, kubernetes,
    partial_json::{Member, ObjectEnd, for_each_member, text_of},
};

/// The keys under which exports put the time of a record.
const TIME_KEYS: [&[u8]; 5] = [
    b"timestamp",
    b"@timestamp",
    b"time",
    b"TimeGenerated",
    b"timeUnixNano",
];

/// A JSON object from a log, with its members sorted into an audit event's fields and the rest.
pub struct Record<'a> {
    /// The text of the object. If it is truncated, this is all the text that was given.
    pub text: &'a [u8],
    /// The fields of the apiserver's Event that the object has.
    pub event: Event<'a>,
    /// The other members, in which events may be wrapped. The last one may be truncated.
    pub other_members: Vec<Member<'a>>,
    pub is_truncated: bool,
}

impl<'a> Record<'a> {
    /// Parses the object at the start of `text`, and ignores what follows the object.
    pub fn parse(text: &'a [u8]) -> Self {
        let mut record = Self {
            text,
            event: Event::default(),
            other_members: Vec::new(),
            is_truncated: true,
        };
        let end = for_each_member(text, |key, value| {
            let is_event_field = kubernetes::set_field(&mut record.event, key, value);
            if !is_event_field {
                record.other_members.push(Member { key, value });
            }
        });
        match end {
            ObjectEnd::Closed { length } => {
                record.text = &text[..length];
                record.is_truncated = false;
            }
            ObjectEnd::TruncatedInValue(member) => record.other_members.push(member),
            ObjectEnd::Truncated => {}
        }
        record
    }

    /// Whether the object is itself an event, from the apiserver or from Google.
    pub fn is_event(&self) -> bool {
        let is_from_apiserver = !self.event.id.is_empty() && !self.event.verb.is_empty();
        is_from_apiserver || self.is_gke_entry()
    }

    /// Whether the object is one of Google's log entries.
    pub fn is_gke_entry(&self) -> bool {
        self.other_members
            .iter()
            .any(|member| matches!(member.key, b"protoPayload" | b"protopayload_auditlog"))
    }

    /// Returns the time that an export has added to the object.
    pub fn export_time(&self) -> Option<Timestamp> {
        self.other_members
            .iter()
            .filter(|member| TIME_KEYS.contains(&member.key))
            .find_map(|member| Timestamp::parse(&text_of(member.value)))
    }
}
