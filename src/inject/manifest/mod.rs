//! Injecting and uninjecting the workloads of a file, and leaving the rest of its bytes alone.

mod action;
mod encoding;
mod split;
#[cfg(test)]
mod tests;
mod workloads;

use std::ops::Range;

pub use action::{Action, take_out};
use encoding::Encoding;
use serde_json::Value;
use workloads::Object;
pub use workloads::{account_of, withholds_token};

use super::{
    pod::Refusal,
    yaml::{Document, Rewritten, line_starts},
};

/// The file cannot be read as manifests.
#[derive(Debug)]
pub struct Broken {
    pub line: usize,
    pub message: String,
}

pub struct Rewrite {
    pub output: Vec<u8>,
    /// The selected workloads.
    pub workloads: Vec<Workload>,
    /// The selectors that name no workload.
    pub unmatched: Vec<String>,
    /// The first lines of the documents that lost their comments and layout.
    pub reformatted: Vec<usize>,
}

pub struct Workload {
    pub line: usize,
    pub kind: String,
    pub name: String,
    pub outcome: Outcome,
}

pub enum Outcome {
    /// With a notice, if there is more to know.
    Changed(Option<&'static str>),
    Unchanged,
    Exempt(&'static str),
    Refused(Refusal),
}

struct Parsed<'a> {
    range: Range<usize>,
    document: Document<'a>,
    value: Value,
}

/// Applies `action` to the workloads that `selectors` name, or to all if there are none.
pub fn rewrite(input: &[u8], action: Action, selectors: &[String]) -> Result<Rewrite, Broken> {
    let encoding = Encoding::of(input);
    let text = encoding.decode(input).map_err(|readable| Broken {
        line: line_starts(&readable).count(),
        message: "the text is neither UTF-8 nor UTF-16".into(),
    })?;
    let lines: Vec<_> = line_starts(&text).collect();
    let line_at = |offset| lines.partition_point(|start| *start <= offset);
    let broken = |(offset, message)| Broken {
        line: line_at(offset),
        message,
    };
    let documents = parse(&text).map_err(broken)?;
    let objects: Vec<_> = documents
        .iter()
        .map(|it| workloads::objects(&it.value))
        .collect();
    let neighbours = neighbours_in(&documents);

    let (mut output, mut copied) = (String::new(), 0);
    let (mut workloads, mut reformatted) = (Vec::new(), Vec::new());
    let mut unmatched = selectors.to_vec();
    for (parsed, objects) in documents.iter().zip(&objects) {
        let mut wanted = None;
        for object in objects {
            let is_selected =
                selectors.is_empty() || selectors.iter().any(|it| object.is_named(it));
            let Some(pod_pointer) = object.pod_pointer().filter(|_| is_selected) else {
                continue;
            };
            unmatched.retain(|selector| !object.is_named(selector));
            let pod = object.value.pointer(pod_pointer).unwrap_or(&Value::Null);
            let exemption = action::exemption(action, object, pod).filter(|_| selectors.is_empty());
            let outcome = match action::act(action, object, pod, &neighbours) {
                _ if let Some(cause) = exemption => Outcome::Exempt(cause),
                Err(refusal) => Outcome::Refused(refusal),
                Ok(patched) if patched == *pod => Outcome::Unchanged,
                Ok(patched) => {
                    let notice = action::notice(action, object.value, pod, &patched);
                    let wanted = wanted.get_or_insert_with(|| parsed.value.clone());
                    let place = wanted.pointer_mut(&format!("{}{pod_pointer}", object.pointer));
                    *place.expect("only a pod that exists can change") = patched;
                    Outcome::Changed(notice)
                }
            };
            workloads.push(Workload {
                line: line_at(parsed.range.start + parsed.document.offset_of(&object.pointer)),
                kind: object.kind.to_owned(),
                name: object.name().to_owned(),
                outcome,
            });
        }
        let Some(wanted) = wanted else { continue };
        let start = parsed.range.start;
        output += &text[copied..start];
        output += &match parsed.document.rewrite(&wanted) {
            Some(Rewritten::InPlace(text)) => text,
            Some(Rewritten::Reformatted(text)) => {
                reformatted.push(line_at(start));
                text
            }
            None => return Err(broken((start, "cannot write this document back".into()))),
        };
        copied = parsed.range.end;
    }
    Ok(Rewrite {
        output: encoding.encode(output + &text[copied..]),
        workloads,
        unmatched,
        reformatted,
    })
}

/// The error is an offset in `text` and a message.
fn parse(text: &str) -> Result<Vec<Parsed<'_>>, (usize, String)> {
    let mut documents = Vec::new();
    for range in split::documents(text) {
        let parsed = Document::parse(&text[range.clone()]);
        let parsed = parsed.map_err(|error| (range.start + error.offset, error.message))?;
        let Some(document) = parsed else { continue };
        let value = document.value();
        if !value.is_object() && !value.is_null() {
            let message = "expected a Kubernetes object, with apiVersion and kind";
            return Err((range.start + document.offset_of(""), message.into()));
        }
        documents.push(Parsed {
            range,
            document,
            value,
        });
    }
    Ok(documents)
}

/// The objects of a file that bear on other objects' pods. A broken file has none.
pub fn neighbours(input: &[u8]) -> Vec<Value> {
    let text = Encoding::of(input).decode(input).unwrap_or_default();
    neighbours_in(&parse(&text).unwrap_or_default())
}

fn neighbours_in(documents: &[Parsed]) -> Vec<Value> {
    let objects = documents
        .iter()
        .flat_map(|it| workloads::objects(&it.value));
    let objects = objects.filter(|it| matches!(it.kind, "ServiceAccount" | "LimitRange"));
    // The apiserver leaves the kind out of a list's items.
    let with_kind = |object: Object| {
        let mut fields = object.value.as_object()?.clone();
        fields.insert("kind".into(), object.kind.into());
        Some(fields.into())
    };
    objects.filter_map(with_kind).collect()
}

/// Several files as one stream of YAML, in UTF-8.
pub fn join<'a>(files: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut stream = String::new();
    for file in files {
        let text = Encoding::of(file).decode(file).unwrap_or_default();
        let end = if text.ends_with('\n') { "" } else { "\n" };
        stream.extend(["---\n", text.trim_start_matches('\u{feff}'), end]);
    }
    stream.into()
}
