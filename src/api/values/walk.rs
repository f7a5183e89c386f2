//! Visiting each string, number and boolean in a body, in any encoding.
//!
//! Values are passed on in one spelling: a string without quotes or escapes, a number in decimal,
//! and `true` as `1`, which is how protobuf holds it. The apiserver leaves most zero values out of
//! its replies, so `null`, `false`, `0` and `""` are not visited.

use std::{
    borrow::Cow,
    ops::ControlFlow::{self, Break, Continue},
};

use crate::api::{
    MAX_OBJECT, Unreadable,
    json::{self, Members},
    media::{ContentType, Encoding},
    protobuf::{Envelope, Field, fields},
    yaml,
};

/// Limits the recursion, and so the stack.
const MAX_DEPTH: usize = 64;

/// The fields of the metadata that say which object is meant, or that belong to the apiserver.
const IGNORED_METADATA: [&[u8]; 7] = [
    b"creationTimestamp",
    b"generation",
    b"managedFields",
    b"name",
    b"namespace",
    b"resourceVersion",
    b"uid",
];

/// `Break` if the visitor has ended the walk early, and `Continue` if not.
type Flow = Result<ControlFlow<()>, Unreadable>;

/// Takes a field's name, or its number in protobuf, and one value of that field.
type Visitor<'v> = &'v mut dyn FnMut(&[u8], &[u8]) -> Flow;

/// Visits the values that a request's body sets.
pub(super) fn request(body: &[u8], media: ContentType, visit: Visitor<'_>) -> Flow {
    match media {
        ContentType::Document(Encoding::Protobuf) => {
            let message = Envelope::open(body)?.message;
            protobuf(message, NestedMessages::OnlyTheirFields, visit)
        }
        ContentType::JsonPatch => json_patch(body, visit),
        ContentType::Document(Encoding::Json | Encoding::Yaml)
        | ContentType::Apply
        | ContentType::Merge => json_object(&to_json(body)?, visit),
    }
}

/// Converts YAML to JSON. Text that starts with a brace is taken to be JSON already.
pub(super) fn to_json(text: &[u8]) -> Result<Cow<'_, [u8]>, Unreadable> {
    if text.trim_ascii_start().starts_with(b"{") {
        return Ok(Cow::Borrowed(text));
    }
    yaml::to_json(text, MAX_OBJECT).map(Cow::Owned)
}

/// Visits the values of an object or a merge patch, apart from those that identify the object.
pub(super) fn json_object(object: &[u8], visit: Visitor<'_>) -> Flow {
    let mut members = Members::of(object)?;
    while let Some(field) = members.key()? {
        let flow = match field {
            b"apiVersion" | b"kind" => skip(&mut members)?,
            b"metadata" => json_members(&mut members, &IGNORED_METADATA, 0, visit)?,
            _ => json_value(&mut members, field, 0, visit)?,
        };
        if flow.is_break() {
            return Ok(Break(()));
        }
    }
    Ok(Continue(()))
}

fn json_patch(patch: &[u8], visit: Visitor<'_>) -> Flow {
    let mut operations = Members::before(patch);
    if operations.is_at_null() {
        return Ok(Continue(()));
    }
    operations.enter_array()?;
    while operations.has_element()? {
        if json_patch_operation(operations.value()?, visit)?.is_break() {
            return Ok(Break(()));
        }
    }
    Ok(Continue(()))
}

fn json_patch_operation(operation: &[u8], visit: Visitor<'_>) -> Flow {
    let op = json::string_member(operation, b"op")?.ok_or(Unreadable)?;
    if op != "add" && op != "replace" {
        return Ok(Continue(()));
    }
    let path = json::string_member(operation, b"path")?.ok_or(Unreadable)?;
    let field = last_field_of(&path);
    let mut members = Members::of(operation)?;
    while let Some(key) = members.key()? {
        if key != b"value" {
            members.skip_value()?;
        } else if json_value(&mut members, field.as_bytes(), 0, visit)?.is_break() {
            return Ok(Break(()));
        }
    }
    Ok(Continue(()))
}

/// The last field name in a JSON pointer, unescaped. An array's elements go by the array's name.
fn last_field_of(pointer: &str) -> String {
    let is_index = |segment: &str| segment == "-" || segment.parse::<usize>().is_ok();
    let field = pointer.rsplit('/').find(|segment| !is_index(segment));
    field
        .unwrap_or_default()
        .replace("~1", "/")
        .replace("~0", "~")
}

/// Takes the value that the cursor is at, and visits what it holds.
fn json_value(cursor: &mut Members<'_>, field: &[u8], depth: usize, visit: Visitor<'_>) -> Flow {
    if depth > MAX_DEPTH {
        return Err(Unreadable);
    }
    // A strategic patch's directives, such as `$patch`, are never stored.
    if field.starts_with(b"$") {
        return skip(cursor);
    }
    match cursor.remaining().first() {
        Some(b'{') => json_members(cursor, &[], depth + 1, visit),
        Some(b'[') => json_elements(cursor, field, depth + 1, visit),
        _ => match cursor.value()? {
            b"null" | b"false" | b"0" | b"\"\"" => Ok(Continue(())),
            b"true" => visit(field, b"1"),
            string @ [b'"', ..] => visit(field, json::string(string)?.as_bytes()),
            number => visit(field, number),
        },
    }
}

/// Takes the object that the cursor is at, and visits all its members but the `ignored` ones.
fn json_members(
    cursor: &mut Members<'_>,
    ignored: &[&[u8]],
    depth: usize,
    visit: Visitor<'_>,
) -> Flow {
    cursor.enter_object()?;
    while let Some(field) = cursor.key()? {
        if ignored.contains(&field) {
            cursor.skip_value()?;
        } else if json_value(cursor, field, depth, visit)?.is_break() {
            return Ok(Break(()));
        }
    }
    cursor.leave_object()?;
    Ok(Continue(()))
}

/// Takes the array that the cursor is at, and visits its elements as values of `field`.
fn json_elements(cursor: &mut Members<'_>, field: &[u8], depth: usize, visit: Visitor<'_>) -> Flow {
    cursor.enter_array()?;
    while cursor.has_element()? {
        if json_value(cursor, field, depth, visit)?.is_break() {
            return Ok(Break(()));
        }
    }
    cursor.leave_array()?;
    Ok(Continue(()))
}

fn skip(cursor: &mut Members<'_>) -> Flow {
    cursor.skip_value()?;
    Ok(Continue(()))
}

/// What to visit of a protobuf field that reads as a message. It may be a string that only looks
/// so.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NestedMessages {
    /// For a request, whose messages the apiserver may add defaults to.
    OnlyTheirFields,
    /// For a reply, in which a string that was sent must be found even if it reads as a message.
    AlsoValues,
}

/// Visits the values of a protobuf message, at every depth.
pub(super) fn protobuf(message: &[u8], nested: NestedMessages, visit: Visitor<'_>) -> Flow {
    protobuf_fields(message, nested, 0, visit)
}

fn protobuf_fields(
    message: &[u8],
    nested: NestedMessages,
    depth: usize,
    visit: Visitor<'_>,
) -> Flow {
    for field in fields(message) {
        if protobuf_field(&field?, nested, depth, visit)?.is_break() {
            return Ok(Break(()));
        }
    }
    Ok(Continue(()))
}

fn protobuf_field(
    field: &Field<'_>,
    nested: NestedMessages,
    depth: usize,
    visit: Visitor<'_>,
) -> Flow {
    let name = field.number.to_le_bytes();
    match field.as_number() {
        Some(0) => return Ok(Continue(())),
        Some(number) => return visit(&name, number.cast_signed().to_string().as_bytes()),
        None => {}
    }
    let reads_as_message = depth < MAX_DEPTH && fields(field.value).all(|inner| inner.is_ok());
    if reads_as_message {
        let flow = protobuf_fields(field.value, nested, depth + 1, visit)?;
        if flow.is_break() || nested == NestedMessages::OnlyTheirFields {
            return Ok(flow);
        }
    }
    visit(&name, field.value)
}
