//! A whole reply from the apiserver, decoded so that its object or its `Status` can be read.
//!
//! A large reply is gzipped if the client accepts that. A user agent such as curl gets indented
//! JSON, and a client may ask for YAML. The last two are converted to compact JSON, which is how a
//! watch shows the same object.

use std::borrow::Cow;

use http::{HeaderMap, StatusCode};

use super::{
    MAX_OBJECT, Unreadable,
    buffer::append_within,
    gzip::Inflater,
    json,
    media::{BodyFormat, Encoding},
    object::{ExpectedForm, ReplyObjects},
    status::Status,
    yaml,
};

/// A reply's status code, headers and body.
pub struct Reply<'a> {
    pub code: StatusCode,
    pub headers: &'a HeaderMap,
    /// The body as it came, perhaps gzipped. `None` if it was too large to keep.
    pub raw: Option<&'a [u8]>,
    /// `None` if the body is missing or can't be decoded.
    decoded: Option<DecodedBody<'a>>,
}

struct DecodedBody<'a> {
    encoding: Encoding,
    /// The body without its content coding.
    bytes: Cow<'a, [u8]>,
    /// The body as compact JSON, if it came indented or as YAML.
    converted: Option<Vec<u8>>,
}

impl<'a> Reply<'a> {
    /// Decodes a reply. `body` is `None` if it was too large to keep.
    pub fn new(code: StatusCode, headers: &'a HeaderMap, body: Option<&'a [u8]>) -> Self {
        Self::within(MAX_OBJECT, code, headers, body)
    }

    /// As [`new`](Self::new), but the body counts as unreadable if inflating it, or parsing it as
    /// YAML, would take more than `room` bytes.
    pub fn within(
        room: usize,
        code: StatusCode,
        headers: &'a HeaderMap,
        body: Option<&'a [u8]>,
    ) -> Self {
        let room = room.min(MAX_OBJECT);
        Self {
            code,
            headers,
            raw: body,
            decoded: body.and_then(|raw| DecodedBody::new(headers, raw, room).ok()),
        }
    }

    /// The body without its content coding. `None` if it is missing or can't be decoded.
    pub fn body(&self) -> Option<&[u8]> {
        Some(&self.decoded.as_ref()?.bytes)
    }

    /// The encoding of [`body`](Self::body), if there is one.
    pub fn encoding(&self) -> Option<Encoding> {
        Some(self.decoded.as_ref()?.encoding)
    }

    /// Whether the body is indented JSON.
    pub fn is_indented(&self) -> bool {
        self.decoded
            .as_ref()
            .is_some_and(|body| body.encoding == Encoding::Json && body.converted.is_some())
    }

    /// Reads the body as a `Status`. Fails if it is anything else.
    pub fn status(&self) -> Result<Status, Unreadable> {
        let body = self.decoded.as_ref().ok_or(Unreadable)?;
        Status::read(&body.bytes, body.encoding)
    }

    /// The uid of the object that the reply shows, or that its `Status` is about.
    pub fn uid(&self, expected_form: &ExpectedForm) -> Option<String> {
        if let Ok(status) = self.status() {
            return status.uid().map(str::to_owned);
        }
        let shown = self.shown(expected_form).ok()?;
        let object = shown.objects().first()?;
        object.uid().map(Cow::into_owned)
    }

    /// Reads the body as an object or a table.
    pub fn shown(&self, expected_form: &ExpectedForm) -> Result<ReplyObjects<'_>, Unreadable> {
        let body = self.decoded.as_ref().ok_or(Unreadable)?;
        let Some(converted) = &body.converted else {
            return ReplyObjects::read(&body.bytes, body.encoding, expected_form);
        };
        match ReplyObjects::read(converted, Encoding::Json, expected_form)? {
            ReplyObjects::Object(object) if body.encoding == Encoding::Yaml => {
                Ok(ReplyObjects::Object(object.sent_as_yaml(&body.bytes)))
            }
            shown => Ok(shown),
        }
    }
}

impl<'a> DecodedBody<'a> {
    fn new(headers: &HeaderMap, raw: &'a [u8], room: usize) -> Result<Self, Unreadable> {
        let BodyFormat { encoding, gzip } = BodyFormat::of(headers).ok_or(Unreadable)?;
        let bytes = if gzip {
            Cow::Owned(inflate(raw, room)?)
        } else {
            Cow::Borrowed(raw)
        };
        let converted = match encoding {
            Encoding::Json if bytes.starts_with(b"{\n") => Some(json::compact(&bytes)),
            Encoding::Yaml => yaml::to_json(&bytes, room).ok(),
            Encoding::Json | Encoding::Protobuf => None,
        };
        Ok(Self {
            encoding,
            bytes,
            converted,
        })
    }
}

fn inflate(gzipped: &[u8], room: usize) -> Result<Vec<u8>, Unreadable> {
    let mut plain = Vec::new();
    Inflater::default().feed(gzipped, |piece| append_within(&mut plain, piece, room))?;
    Ok(plain)
}
