//! Which values a write sets, and whether its reply still has them.
//!
//! Without a schema, a field in a patch can't be matched with its place in the object, and still
//! less across encodings. So values are compared as bags: each that was sent, with the name of its
//! field where both sides have names, must occur in the reply. The reply may have more.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use foldhash::HashMap;

use super::{
    MAX_OBJECT, Unreadable,
    id::Id,
    json::{
        Members, {self},
    },
    media::{Encoding, Media},
    protobuf::{
        Envelope, {self},
    },
    quantity, yaml,
};

/// A comparison that meets more values in both bodies, or deeper nesting, gives up. Long text can
/// read as a protobuf message with a value in every other byte.
const MAX_VALUES: usize = 32_768;
const MAX_DEPTH: usize = 64;
/// Longer text is not worth reading as a quantity.
const LONGEST_QUANTITY: usize = 32;
/// These say which object is meant, or belong to the apiserver.
const IDENTIFYING: [&[u8]; 7] = [
    b"creationTimestamp",
    b"generation",
    b"managedFields",
    b"name",
    b"namespace",
    b"resourceVersion",
    b"uid",
];

/// Takes the name of a field and its value.
type Visit<'v> = &'v mut dyn FnMut(&[u8], &[u8]) -> Result<(), Unreadable>;

/// Whether a patch or an apply sets any value. Nulls, zeros and empty ones don't count.
pub fn sets_any(body: &[u8], media: Media) -> Result<bool, Unreadable> {
    let mut sets_any = false;
    let visited = visit_sent(body, media, &mut |_, _| {
        sets_any = true;
        // One is enough, and an error ends the visit.
        Err(Unreadable)
    });
    if sets_any {
        return Ok(true);
    }
    visited.map(|()| false)
}

/// Whether every value that `body` sets occurs in `reply`.
pub fn are_all_kept(
    body: &[u8],
    media: Media,
    reply: &[u8],
    encoding: Encoding,
) -> Result<bool, Unreadable> {
    let is_sent_in_protobuf = media == Media::Document(Encoding::Protobuf);
    let is_replied_in_protobuf = encoding == Encoding::Protobuf;
    let mut missing = Bag {
        counts: HashMap::default(),
        lookups: 0,
        // JSON names its fields, and protobuf numbers them.
        has_fields: is_sent_in_protobuf == is_replied_in_protobuf,
    };
    visit_sent(body, media, &mut |field, value| missing.add(field, value))?;
    let visited = if is_replied_in_protobuf {
        let message = Envelope::open(reply)?.message;
        visit_protobuf(message, Nesting::Included, 0, &mut |field, value| {
            // JSON spells a field of bytes in base64.
            if !missing.remove(field, value)? && !is_sent_in_protobuf {
                missing.remove(field, BASE64_STANDARD.encode(value).as_bytes())?;
            }
            Ok(())
        })
    } else {
        visit_object(&as_json(reply)?, &mut |field, value| {
            // A Secret's `stringData` comes back as `data`, in base64.
            if !missing.remove(field, value)?
                && let Ok(decoded) = BASE64_STANDARD.decode(value)
            {
                missing.remove(field, &decoded)?;
            }
            Ok(())
        })
    };
    if missing.counts.is_empty() {
        return Ok(true);
    }
    visited.map(|()| false)
}

/// Values, and how often each occurs.
struct Bag {
    counts: HashMap<Id, u32>,
    has_fields: bool,
    lookups: usize,
}

impl Bag {
    fn add(&mut self, field: &[u8], value: &[u8]) -> Result<(), Unreadable> {
        let id = self.id(field, value)?;
        *self.counts.entry(id).or_default() += 1;
        Ok(())
    }

    /// Returns whether it was there. An empty bag gives an error, which ends the visit.
    fn remove(&mut self, field: &[u8], value: &[u8]) -> Result<bool, Unreadable> {
        if self.counts.is_empty() {
            return Err(Unreadable);
        }
        let id = self.id(field, value)?;
        match self.counts.get_mut(&id) {
            None => return Ok(false),
            Some(1) => drop(self.counts.remove(&id)),
            Some(count) => *count -= 1,
        }
        Ok(true)
    }

    fn id(&mut self, field: &[u8], value: &[u8]) -> Result<Id, Unreadable> {
        self.lookups += 1;
        if self.lookups > MAX_VALUES {
            return Err(Unreadable);
        }
        let field = if self.has_fields { field } else { b"" };
        // The apiserver stores `0.1` as `100m`, which is no replacement.
        if value.len() <= LONGEST_QUANTITY
            && let Ok(text) = str::from_utf8(value)
            && let Some(amount) = quantity::amount(text)
        {
            return Ok(Id::of((field, format!("{amount:.12e}").as_bytes())));
        }
        Ok(Id::of((field, value)))
    }
}

fn visit_sent(body: &[u8], media: Media, visit: Visit<'_>) -> Result<(), Unreadable> {
    match media {
        Media::Document(Encoding::Protobuf) => {
            visit_protobuf(Envelope::open(body)?.message, Nesting::Skipped, 0, visit)
        }
        Media::JsonPatch => json::each_element(body, |operation| visit_operation(operation, visit)),
        _ => visit_object(&as_json(body)?, visit),
    }
}

fn as_json(text: &[u8]) -> Result<Cow<'_, [u8]>, Unreadable> {
    if text.trim_ascii_start().starts_with(b"{") {
        return Ok(Cow::Borrowed(text));
    }
    let tree: serde_json::Value = yaml::read(text, MAX_OBJECT)?;
    Ok(Cow::Owned(tree.to_string().into_bytes()))
}

fn visit_object(object: &[u8], visit: Visit<'_>) -> Result<(), Unreadable> {
    let mut members = Members::of(object)?;
    while let Some(field) = members.key()? {
        match field {
            b"apiVersion" | b"kind" => drop(members.value()?),
            b"metadata" => members.descend(|field, metadata| {
                if IDENTIFYING.contains(&field) {
                    return metadata.value().map(drop);
                }
                visit_value(metadata, field, 0, visit)
            })?,
            _ => visit_value(&mut members, field, 0, visit)?,
        }
    }
    Ok(())
}

/// One operation of a JSON patch.
fn visit_operation(operation: &[u8], visit: Visit<'_>) -> Result<(), Unreadable> {
    let text_of = |name: &[u8]| {
        let member = Members::find(operation, name)?.ok_or(Unreadable)?;
        json::string(json::value(member)?)
    };
    if !matches!(&*text_of(b"op")?, "add" | "replace") {
        return Ok(());
    }
    // An array's elements go by the array's name.
    let path = text_of(b"path")?;
    let is_name = |part: &&str| *part != "-" && part.parse::<usize>().is_err();
    let field = path.rsplit('/').find(is_name).unwrap_or_default();
    let field = field.replace("~1", "/").replace("~0", "~");
    let mut members = Members::of(operation)?;
    while let Some(key) = members.key()? {
        match key {
            b"value" => visit_value(&mut members, field.as_bytes(), 0, visit)?,
            _ => drop(members.value()?),
        }
    }
    Ok(())
}

/// Takes the value that `members` has come to.
fn visit_value(
    members: &mut Members<'_>,
    field: &[u8],
    depth: usize,
    visit: Visit<'_>,
) -> Result<(), Unreadable> {
    if depth > MAX_DEPTH {
        return Err(Unreadable);
    }
    // A strategic patch's directives, such as `$patch`, are never stored.
    if field.starts_with(b"$") {
        return members.value().map(drop);
    }
    match members.unskipped().first() {
        Some(b'{') => members.descend(|field, inner| visit_value(inner, field, depth + 1, visit)),
        Some(b'[') => members.elements(|inner| visit_value(inner, field, depth + 1, visit)),
        _ => match members.value()? {
            // The apiserver leaves most of these out of its reply.
            b"null" | b"false" | b"0" | b"\"\"" => Ok(()),
            // As in protobuf.
            b"true" => visit(field, b"1"),
            text @ [b'"', ..] => visit(field, json::string(text)?.as_bytes()),
            number => visit(field, number),
        },
    }
}

/// Whether a field that reads as a message is also a value. It may be a string that only looks so.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    Included,
    Skipped,
}

fn visit_protobuf(
    message: &[u8],
    nesting: Nesting,
    depth: usize,
    visit: Visit<'_>,
) -> Result<(), Unreadable> {
    for field in protobuf::fields(message) {
        let field = field?;
        let name = field.number.to_le_bytes();
        if let Some(number) = field.as_number() {
            if number != 0 {
                visit(&name, number.cast_signed().to_string().as_bytes())?;
            }
            continue;
        }
        let is_message =
            depth < MAX_DEPTH && protobuf::fields(field.value).all(|inner| inner.is_ok());
        if is_message {
            visit_protobuf(field.value, nesting, depth + 1, visit)?;
        }
        if !is_message || nesting == Nesting::Included {
            visit(&name, field.value)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept_in_json(media: Media, body: &str, reply: &str) -> bool {
        are_all_kept(body.as_bytes(), media, reply.as_bytes(), Encoding::Json).unwrap()
    }

    /// A Secret with the one entry `password`.
    fn secret_in_protobuf(password: &str) -> Vec<u8> {
        let mut entry = Vec::new();
        protobuf::put(&mut entry, 1, b"password");
        protobuf::put(&mut entry, 2, password.as_bytes());
        let mut message = Vec::new();
        protobuf::put(&mut message, 2, &entry);
        let envelope = Envelope {
            api_version: "v1",
            kind: "Secret",
            message: &message,
        };
        envelope.seal()
    }

    #[test]
    fn added_fields_another_order_and_another_spelling_replace_nothing() {
        let reply = r#"{"metadata":{"name":"a"},"spec":{"cpu":"100m","on":true,
            "env":[{"name":"added"},{"name":"b"},{"name":"a","port":80}]}}"#;
        for (media, body) in [
            (Media::Apply, "spec:\n  cpu: 0.1\n  off: false\n"),
            (
                Media::Apply,
                r#"{"spec":{"env":[{"name":"a"},{"name":"b"}]}}"#,
            ),
            (
                Media::Merge,
                r#"{"spec":{"on":true,"gone":null,"$patch":"x"}}"#,
            ),
            (
                Media::JsonPatch,
                r#"[{"op":"replace","path":"/spec/env/2/port","value":80}]"#,
            ),
        ] {
            assert!(kept_in_json(media, body, reply), "{body}");
        }
    }

    #[test]
    fn a_value_that_the_reply_lacks_was_replaced() {
        let reply = r#"{"metadata":{"annotations":{"sent":"vault:db"}},
            "spec":{"password":"hunter2","replicas":3,"other":1,"tags":["a"]}}"#;
        for (media, body) in [
            (Media::Apply, "spec:\n  password: vault:db\n"),
            (Media::Merge, r#"{"spec":{"replicas":1}}"#),
            (Media::Merge, r#"{"spec":{"tags":["a","a"]}}"#),
            (
                Media::JsonPatch,
                r#"[{"op":"add","path":"/spec/password","value":"vault:db"}]"#,
            ),
        ] {
            assert!(!kept_in_json(media, body, reply), "{body}");
        }
    }

    #[test]
    fn a_secret_is_compared_across_base64_and_encodings() {
        let spellings = |password: &str| {
            let data = BASE64_STANDARD.encode(password);
            [
                format!(r#"{{"data":{{"password":"{data}"}}}}"#),
                format!(r#"{{"stringData":{{"password":"{password}"}}}}"#),
            ]
        };
        for (stored, is_kept) in [("vault:db", true), ("hunter2", false)] {
            let in_protobuf = secret_in_protobuf(stored);
            let kept = |body: &[u8], media| {
                are_all_kept(body, media, &in_protobuf, Encoding::Protobuf).unwrap()
            };
            for body in spellings("vault:db") {
                let [in_json, _] = spellings(stored);
                assert_eq!(kept_in_json(Media::Apply, &body, &in_json), is_kept);
                assert_eq!(kept(body.as_bytes(), Media::Apply), is_kept);
            }
            let media = Media::Document(Encoding::Protobuf);
            assert_eq!(kept(&secret_in_protobuf("vault:db"), media), is_kept);
        }
    }

    #[test]
    fn a_comparison_gives_up_on_too_many_values() {
        let secret = secret_in_protobuf(&"x".repeat(4 * MAX_VALUES));
        let media = Media::Document(Encoding::Protobuf);
        assert_eq!(
            are_all_kept(&secret, media, &secret, Encoding::Protobuf),
            Err(Unreadable)
        );
    }

    #[test]
    fn naming_an_object_sets_no_value() {
        for (media, body, expected) in [
            (Media::Merge, "{}", false),
            (Media::Merge, r#"{"metadata":{"annotations":{}}}"#, false),
            (Media::Apply, "kind: Secret\nmetadata: {name: a}\n", false),
            (Media::JsonPatch, "[]", false),
            (
                Media::JsonPatch,
                r#"[{"op":"test","path":"/type","value":"Opaque"}]"#,
                false,
            ),
            (
                Media::Merge,
                r#"{"metadata":{"labels":{"name":"a"}}}"#,
                true,
            ),
        ] {
            assert_eq!(sets_any(body.as_bytes(), media), Ok(expected), "{body}");
        }
    }
}
