//! The headers that say how a body is written, or how the client wants it written.
//!
//! - The apiserver reads a body without a content type as JSON. Python's client sends such bodies.
//! - A patch's content type says which sort of patch it is.
//! - Parameters in `Accept` ask for another form of an object, as `as=Table` does.
//! - A large reply is gzipped if the client accepts that.

use http::{HeaderMap, HeaderName, HeaderValue, header};

/// The media type of JSON.
pub const JSON: &str = "application/json";

/// The parameters of `Accept` that are known to omit no field without the reply's type showing it.
const KNOWN_ACCEPT_PARAMETERS: [&[u8]; 7] =
    [b"as", b"charset", b"g", b"pretty", b"q", b"stream", b"v"];

/// The apiserver indents JSON for the user agents that start with one of these.
const INTERACTIVE_USER_AGENTS: [&[u8]; 3] = [b"curl", b"Wget", b"Mozilla"];

/// How an object is serialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Json,
    Protobuf,
    Yaml,
}

/// A body's content type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentType {
    /// A whole object, as in a POST, a PUT or a reply.
    Document(Encoding),
    /// A server-side apply, in YAML or JSON.
    Apply,
    /// A JSON merge patch or a strategic merge patch.
    Merge,
    /// A JSON patch, which is a list of operations.
    JsonPatch,
}

impl ContentType {
    /// Reads `Content-Type`, and ignores its parameters. `None` for a type that is not known here.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let content_type = bytes_of(headers, header::CONTENT_TYPE).unwrap_or_default();
        match before(b';', content_type).trim_ascii() {
            b"" | b"application/json" => Some(Self::Document(Encoding::Json)),
            b"application/vnd.kubernetes.protobuf" => Some(Self::Document(Encoding::Protobuf)),
            b"application/yaml" => Some(Self::Document(Encoding::Yaml)),
            b"application/apply-patch+yaml" => Some(Self::Apply),
            b"application/merge-patch+json" => Some(Self::Merge),
            b"application/strategic-merge-patch+json" => Some(Self::Merge),
            b"application/json-patch+json" => Some(Self::JsonPatch),
            _ => None,
        }
    }
}

/// How a reply's body is written: its encoding, and whether it is gzipped.
#[derive(Clone, Copy, Debug)]
pub struct BodyFormat {
    pub encoding: Encoding,
    pub gzip: bool,
}

impl BodyFormat {
    /// Reads a reply's `Content-Type` and `Content-Encoding`. `None` if either is not known here.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let Some(ContentType::Document(encoding)) = ContentType::of(headers) else {
            return None;
        };
        let gzip = match bytes_of(headers, header::CONTENT_ENCODING) {
            None | Some(b"identity") => false,
            Some(b"gzip") => true,
            Some(_) => return None,
        };
        Some(Self { encoding, gzip })
    }
}

/// Whether `text` occurs anywhere in an `Accept` header.
pub fn accepts(headers: &HeaderMap, text: &str) -> bool {
    let mut values = headers.get_all(header::ACCEPT).into_iter();
    values.any(|value| memchr::memmem::find(value.as_bytes(), text.as_bytes()).is_some())
}

/// Whether `Accept` has a parameter that may leave fields out of an object, as
/// `drop=metadata.managedFields` does. Any parameter that is not known here may.
pub fn may_omit_fields(headers: &HeaderMap) -> bool {
    for media_type in comma_separated(headers, header::ACCEPT) {
        for parameter in media_type.split(|byte| *byte == b';').skip(1) {
            let name = before(b'=', parameter).trim_ascii();
            if !KNOWN_ACCEPT_PARAMETERS.contains(&name) {
                return true;
            }
        }
    }
    false
}

/// Whether `Cache-Control` has the directive `name`, such as `no-cache`.
pub fn has_cache_directive(headers: &HeaderMap, name: &str) -> bool {
    comma_separated(headers, header::CACHE_CONTROL)
        .any(|directive| directive.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
}

/// Whether the apiserver indents its JSON for this request's `User-Agent`.
pub fn gets_indented_json(headers: &HeaderMap) -> bool {
    let agent = bytes_of(headers, header::USER_AGENT).unwrap_or_default();
    INTERACTIVE_USER_AGENTS
        .iter()
        .any(|prefix| agent.starts_with(prefix))
}

/// The value of the first header called `name`.
fn bytes_of(headers: &HeaderMap, name: HeaderName) -> Option<&[u8]> {
    headers.get(name).map(HeaderValue::as_bytes)
}

/// The elements of all the headers called `name`, not trimmed.
fn comma_separated(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
}

/// The text before the first `separator`, or all of it if there is none.
fn before(separator: u8, text: &[u8]) -> &[u8] {
    let mut parts = text.split(|byte| *byte == separator);
    parts.next().unwrap_or_default()
}
