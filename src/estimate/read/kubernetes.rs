//! The apiserver's Event: as it writes it, as Azure's tables rename it, and as shippers flatten it.

use std::borrow::Cow;

use super::{
    Event, Refusal, Stage, Timestamp,
    members::{first, nested, text, walk},
};

/// Takes one member of what may be an Event. Returns whether the key is one of an Event's.
pub fn take<'a>(event: &mut Event<'a>, key: &[u8], value: &'a [u8]) -> bool {
    match key {
        b"auditID" => event.id = text(value),
        b"AuditId" => (event.id, event.is_reordered) = (text(value), true),
        b"stage" | b"Stage" => event.stage = Stage::named(&text(value)),
        b"requestURI" | b"RequestUri" => event.uri = text(value),
        b"verb" | b"Verb" => event.verb = text(value),
        b"user" | b"User" => take_part(event, Part::User, value),
        b"objectRef" | b"ObjectRef" => take_part(event, Part::Object, value),
        b"responseStatus" | b"ResponseStatus" => take_part(event, Part::Status, value),
        b"impersonatedUser" | b"ImpersonatedUser" => {
            event.is_impersonating = nested(value).is_some()
        }
        b"sourceIPs" | b"SourceIps" => {
            event.address = match nested(value) {
                Some(Cow::Owned(list)) => first(&list).into_owned().into(),
                _ => first(value),
            }
        }
        b"userAgent" | b"UserAgent" => event.agent = text(value),
        b"requestObject" | b"RequestObject" => event.request = nested(value),
        b"responseObject" | b"ResponseObject" => event.response = nested(value),
        b"requestReceivedTimestamp" | b"RequestReceivedTime" => {
            event.received = Timestamp::parse(&text(value))
        }
        b"stageTimestamp" | b"StageReceivedTime" => event.logged = Timestamp::parse(&text(value)),
        b"_BilledSize" => event.bytes = text(value).parse().map_or(0, |size: f64| size as u64),
        b"kind" | b"apiVersion" | b"level" | b"annotations" => {}
        _ => return take_flattened(event, key, value),
    }
    true
}

#[derive(Clone, Copy)]
enum Part {
    User,
    Object,
    Status,
}

/// As in `responseStatus_code`.
fn take_flattened<'a>(event: &mut Event<'a>, key: &[u8], value: &'a [u8]) -> bool {
    let mut halves = key.splitn(2, |byte| matches!(byte, b'_' | b'.'));
    let (part, Some(key)) = (halves.next().unwrap_or_default(), halves.next()) else {
        return false;
    };
    match part {
        b"user" => take_inner(event, Part::User, key, value, |text| text),
        b"objectRef" => take_inner(event, Part::Object, key, value, |text| text),
        b"responseStatus" => take_inner(event, Part::Status, key, value, |text| text),
        b"impersonatedUser" => event.is_impersonating |= !text(value).is_empty(),
        _ => return false,
    }
    true
}

fn take_part<'a>(event: &mut Event<'a>, part: Part, value: &'a [u8]) {
    if let Part::Status = part {
        event.refusal = Refusal::Bare;
    }
    let _ = match nested(value) {
        Some(Cow::Borrowed(object)) => walk(object, |key, value| {
            take_inner(event, part, key, value, |text| text)
        })
        .ok(),
        Some(Cow::Owned(object)) => {
            let keep = |text: Cow<'_, str>| text.into_owned().into();
            walk(&object, |key, value| {
                take_inner(event, part, key, value, keep)
            })
            .ok()
        }
        None => None,
    };
}

/// `keep` makes a text last as long as the event.
fn take_inner<'a, 'b>(
    event: &mut Event<'a>,
    part: Part,
    key: &[u8],
    value: &'b [u8],
    keep: impl Fn(Cow<'b, str>) -> Cow<'a, str>,
) {
    match (part, key) {
        (Part::User, b"username") => event.user = keep(text(value)),
        (Part::User, b"extra") => {
            let _ = walk(value, |key, value| {
                if key.ends_with(b"/pod-name") {
                    event.pod = keep(first(value));
                }
            });
        }
        (Part::Object, b"name") => event.name = keep(text(value)),
        (Part::Object, b"resourceVersion") => event.sent_version = keep(text(value)),
        (Part::Status, b"code") => event.code = text(value).parse().unwrap_or(0),
        (Part::Status, b"reason") => {
            event.refusal = match value {
                b"\"NotFound\"" => Refusal::NotFound,
                b"\"AlreadyExists\"" => Refusal::AlreadyExists,
                _ => Refusal::Other,
            }
        }
        _ => {}
    }
}
