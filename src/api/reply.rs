//! A whole reply.

use std::borrow::Cow;

use http::{HeaderMap, StatusCode};

use super::{
    MAX_OBJECT, Unreadable,
    gzip::Inflater,
    json, keep,
    media::{Encoding, Framing},
    object::{Origin, Shown},
    status::Status,
    yaml,
};

pub struct Reply<'a> {
    pub code: StatusCode,
    pub headers: &'a HeaderMap,
    /// The body as it came, with its content coding.
    pub raw: Option<&'a [u8]>,
    body: Result<(Encoding, Cow<'a, [u8]>), Unreadable>,
    /// The body as compact JSON, where it came indented or as YAML.
    converted: Option<Vec<u8>>,
}

impl<'a> Reply<'a> {
    /// `body` is `None` when it was too large to hold.
    pub fn new(code: StatusCode, headers: &'a HeaderMap, body: Option<&'a [u8]>) -> Self {
        Self::within(MAX_OBJECT, code, headers, body)
    }

    /// It is unreadable if inflating or converting it would take more than `room` bytes.
    pub fn within(
        room: usize,
        code: StatusCode,
        headers: &'a HeaderMap,
        body: Option<&'a [u8]>,
    ) -> Self {
        let (raw, room) = (body, room.min(MAX_OBJECT));
        let body = body
            .ok_or(Unreadable)
            .and_then(|body| inflate(headers, body, room));
        let converted = match &body {
            Ok((Encoding::Json, text)) if text.starts_with(b"{\n") => Some(json::compact(text)),
            Ok((Encoding::Yaml, text)) => yaml::read::<serde_json::Value>(text, room)
                .ok()
                .map(|tree| tree.to_string().into_bytes()),
            _ => None,
        };
        Self {
            code,
            headers,
            raw,
            body,
            converted,
        }
    }

    /// The body without its content coding.
    pub fn body(&self) -> Option<&[u8]> {
        self.body.as_ref().ok().map(|(_, body)| &**body)
    }

    pub fn encoding(&self) -> Option<Encoding> {
        self.body.as_ref().ok().map(|(encoding, _)| *encoding)
    }

    pub fn is_indented(&self) -> bool {
        self.encoding() == Some(Encoding::Json) && self.converted.is_some()
    }

    pub fn status(&self) -> Result<Status, Unreadable> {
        let (encoding, body) = self.body.as_ref().map_err(|error| *error)?;
        Status::read(body, *encoding)
    }

    /// That of the object which it shows, or which its `Status` is about.
    pub fn uid(&self, origin: &Origin) -> Option<String> {
        if let Ok(status) = self.status() {
            return status.uid().map(str::to_owned);
        }
        let shown = self.shown(origin).ok()?;
        Some(shown.objects().first()?.uid()?.into_owned())
    }

    pub fn shown(&self, origin: &Origin) -> Result<Shown<'_>, Unreadable> {
        let (encoding, body) = self.body.as_ref().map_err(|error| *error)?;
        let Some(converted) = &self.converted else {
            return Shown::read(body, *encoding, origin);
        };
        Ok(match Shown::read(converted, Encoding::Json, origin)? {
            Shown::Object(object) if *encoding == Encoding::Yaml => {
                Shown::Object(object.sent_as_yaml(body))
            }
            shown => shown,
        })
    }
}

fn inflate<'a>(
    headers: &HeaderMap,
    body: &'a [u8],
    room: usize,
) -> Result<(Encoding, Cow<'a, [u8]>), Unreadable> {
    let framing = Framing::of(headers).ok_or(Unreadable)?;
    if !framing.gzip {
        return Ok((framing.encoding, Cow::Borrowed(body)));
    }
    let mut plain = Vec::new();
    Inflater::default().feed(body, |piece| keep(&mut plain, piece, room))?;
    Ok((framing.encoding, Cow::Owned(plain)))
}
