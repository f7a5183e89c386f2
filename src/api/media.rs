//! Media types and content codings.

use http::{HeaderMap, header};

pub const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Protobuf,
    Yaml,
}

/// A request body's content type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Media {
    Document(Encoding),
    /// Server-side apply, in YAML or JSON.
    Apply,
    /// A merge patch or a strategic one.
    Merge,
    JsonPatch,
}

impl Media {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        // The apiserver reads a body without a content type as JSON.
        let Some(value) = headers.get(header::CONTENT_TYPE) else {
            return Some(Self::Document(Encoding::Json));
        };
        let essence = value
            .as_bytes()
            .split(|byte| *byte == b';')
            .next()?
            .trim_ascii();
        Some(match essence {
            b"" | b"application/json" => Self::Document(Encoding::Json),
            b"application/vnd.kubernetes.protobuf" => Self::Document(Encoding::Protobuf),
            b"application/yaml" => Self::Document(Encoding::Yaml),
            b"application/apply-patch+yaml" => Self::Apply,
            b"application/merge-patch+json" | b"application/strategic-merge-patch+json" => {
                Self::Merge
            }
            b"application/json-patch+json" => Self::JsonPatch,
            _ => return None,
        })
    }
}

/// How a reply's body is written.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub encoding: Encoding,
    pub gzip: bool,
}

impl Framing {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let Media::Document(encoding) = Media::of(headers)? else {
            return None;
        };
        let gzip = match headers
            .get(header::CONTENT_ENCODING)
            .map(|value| value.as_bytes())
        {
            None | Some(b"identity") => false,
            Some(b"gzip") => true,
            Some(_) => return None,
        };
        Some(Self { encoding, gzip })
    }
}

/// Whether any `Accept` header holds `text`.
pub fn accepts(headers: &HeaderMap, text: &str) -> bool {
    let mut values = headers.get_all(header::ACCEPT).into_iter();
    values.any(|value| memchr::memmem::find(value.as_bytes(), text.as_bytes()).is_some())
}

/// Whether `Accept` has a parameter that may leave something out of an object, as
/// `drop=metadata.managedFields` does. Any that is not known here may.
pub fn may_omit_fields(headers: &HeaderMap) -> bool {
    const KNOWN: [&[u8]; 7] = [b"as", b"charset", b"g", b"pretty", b"q", b"stream", b"v"];
    let values = headers.get_all(header::ACCEPT).into_iter();
    let media_types = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let mut parameters = media_types.flat_map(|it| it.split(|byte| *byte == b';').skip(1));
    parameters.any(|parameter| {
        let name = parameter.split(|byte| *byte == b'=').next();
        !KNOWN.contains(&name.unwrap_or_default().trim_ascii())
    })
}

pub fn has_cache_directive(headers: &HeaderMap, name: &str) -> bool {
    let values = headers.get_all(header::CACHE_CONTROL).into_iter();
    values
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .any(|directive| directive.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
}

/// The apiserver indents JSON for the user agents that people type into.
pub fn gets_indented_json(headers: &HeaderMap) -> bool {
    let agent = headers
        .get(header::USER_AGENT)
        .map_or(&[][..], |value| value.as_bytes());
    [&b"curl"[..], b"Wget", b"Mozilla"]
        .iter()
        .any(|prefix| agent.starts_with(prefix))
}
