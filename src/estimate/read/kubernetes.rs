//! Parses the fields of the apiserver's audit Event.
//!
//! Each field has up to three spellings: the apiserver's (`responseStatus`), that of Azure's tables
//! (`ResponseStatus`), and that of log shippers which flatten objects (`responseStatus_code`).

use std::borrow::Cow;

use super::{
    Event, Stage, StatusReason, Timestamp,
    locale::parse_size,
    partial_json::{for_each_member, object_or_array, text_of, text_of_first},
};

/// A field of the Event whose value is an object.
#[derive(Clone, Copy)]
enum Parent {
    User,
    ImpersonatedUser,
    ObjectRef,
    ResponseStatus,
}

/// Stores one member of a JSON object in `event`. Returns whether the key is a field of an Event.
pub fn set_field<'a>(event: &mut Event<'a>, key: &[u8], value: &'a [u8]) -> bool {
    match key {
        b"auditID" => event.id = text_of(value),
        b"AuditId" => {
            event.id = text_of(value);
            // This is a row of one of Azure's tables.
            event.is_reordered = true;
        }
        b"stage" | b"Stage" => event.stage = Stage::from_name(&text_of(value)),
        b"requestURI" | b"RequestUri" => event.uri = text_of(value),
        b"verb" | b"Verb" => event.verb = text_of(value),
        b"user" | b"User" => set_children(event, Parent::User, value),
        b"objectRef" | b"ObjectRef" => set_children(event, Parent::ObjectRef, value),
        b"responseStatus" | b"ResponseStatus" => {
            // A `reason` among the children replaces this.
            event.reason = StatusReason::NoStatus;
            set_children(event, Parent::ResponseStatus, value);
        }
        b"impersonatedUser" | b"ImpersonatedUser" => {
            set_children(event, Parent::ImpersonatedUser, value);
        }
        b"sourceIPs" | b"SourceIps" => event.source_ip = first_source_ip(value),
        b"userAgent" | b"UserAgent" => event.user_agent = text_of(value),
        b"requestObject" | b"RequestObject" => event.request = object_or_array(value),
        b"responseObject" | b"ResponseObject" => event.response = object_or_array(value),
        b"requestReceivedTimestamp" | b"RequestReceivedTime" => {
            event.received = Timestamp::parse(&text_of(value));
        }
        b"stageTimestamp" | b"StageReceivedTime" => {
            event.logged = Timestamp::parse(&text_of(value));
        }
        b"_BilledSize" => event.stated_bytes = parse_size(value),
        // These are of no use, and must not be searched for wrapped events either.
        b"kind" | b"apiVersion" | b"level" | b"annotations" => {}
        _ => return set_flattened_field(event, key, value),
    }
    true
}

/// Like [`set_field`], for a key such as `responseStatus_code` or `user.username`.
fn set_flattened_field<'a>(event: &mut Event<'a>, key: &[u8], value: &'a [u8]) -> bool {
    let Some(separator) = key.iter().position(|byte| matches!(byte, b'_' | b'.')) else {
        return false;
    };
    let parent = match &key[..separator] {
        b"user" => Parent::User,
        b"objectRef" => Parent::ObjectRef,
        b"responseStatus" => Parent::ResponseStatus,
        b"impersonatedUser" => Parent::ImpersonatedUser,
        _ => return false,
    };
    set_child(event, parent, &key[separator + 1..], value, |text| text);
    true
}

/// Stores the members of `value`, which is an object or a string that contains one.
fn set_children<'a>(event: &mut Event<'a>, parent: Parent, value: &'a [u8]) {
    match object_or_array(value) {
        Some(Cow::Borrowed(object)) => {
            for_each_member(object, |key, value| {
                set_child(event, parent, key, value, |text| text);
            });
        }
        // The object was unescaped into a temporary buffer, which the event cannot borrow from.
        Some(Cow::Owned(object)) => {
            for_each_member(&object, |key, value| {
                set_child(event, parent, key, value, |text| text.into_owned().into());
            });
        }
        None => {}
    }
}

/// Stores one member of `parent`. `keep` gives a text the event's lifetime, by copying if need be.
fn set_child<'a, 'b>(
    event: &mut Event<'a>,
    parent: Parent,
    key: &[u8],
    value: &'b [u8],
    keep: impl Fn(Cow<'b, str>) -> Cow<'a, str>,
) {
    match (parent, key) {
        (Parent::User, b"username") => event.user = keep(text_of(value)),
        (Parent::ImpersonatedUser, b"username") => event.impersonated_user = keep(text_of(value)),
        (Parent::User, b"extra") => {
            for_each_member(value, |key, value| {
                if key.ends_with(b"/pod-name") {
                    event.pod = keep(text_of_first(value));
                }
            });
        }
        (Parent::ObjectRef, b"name") => event.object_name = keep(text_of(value)),
        (Parent::ObjectRef, b"resourceVersion") => event.sent_version = keep(text_of(value)),
        (Parent::ResponseStatus, b"code") => event.code = text_of(value).parse().ok(),
        (Parent::ResponseStatus, b"reason") => {
            event.reason = match value {
                b"\"NotFound\"" => StatusReason::NotFound,
                b"\"AlreadyExists\"" => StatusReason::AlreadyExists,
                _ => StatusReason::Other,
            };
        }
        _ => {}
    }
}

/// `value` is an array of addresses, a string that contains such an array, or a single address.
fn first_source_ip(value: &[u8]) -> Cow<'_, str> {
    match object_or_array(value) {
        Some(Cow::Owned(unescaped)) => text_of_first(&unescaped).into_owned().into(),
        _ => text_of_first(value),
    }
}
