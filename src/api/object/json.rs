//! An object's facts, from JSON.

use std::borrow::Cow;

use super::{
    Digests, META_GROUP, METADATA_TYPE, Manager, Object, Origin, Revision, Shape, Shown, Wire,
    digest::{Digester, Part},
};
use crate::api::{
    ResourceVersion, Unreadable,
    json::{
        Members, {self},
    },
    media::Encoding,
    selector::Labels,
};

/// Both slices start at an opening brace and may run on past its end.
#[derive(Clone, Copy, Debug)]
pub struct Content<'a> {
    object: &'a [u8],
    metadata: &'a [u8],
}

/// The type, which the apiserver writes before the metadata, and where the metadata starts.
struct Head<'a> {
    api_version: Cow<'a, str>,
    kind: Cow<'a, str>,
    content: Content<'a>,
}

fn head(object: &[u8]) -> Result<Head<'_>, Unreadable> {
    let (mut api_version, mut kind) = (Cow::default(), Cow::default());
    let mut members = Members::of(object)?;
    loop {
        match members.key()?.ok_or(Unreadable)? {
            b"apiVersion" => api_version = json::string(members.value()?)?,
            b"kind" => kind = json::string(members.value()?)?,
            b"metadata" => break,
            _ => drop(members.value()?),
        }
    }
    let content = Content {
        object: object.trim_ascii_start(),
        metadata: members.unskipped(),
    };
    Ok(Head {
        api_version,
        kind,
        content,
    })
}

impl<'a> Head<'a> {
    fn into_object(self, origin: &Origin, wire: Wire<'a>) -> Result<Object<'a>, Unreadable> {
        let (mut name, mut namespace) = (None, None);
        let mut members = Members::of(self.content.metadata)?;
        while (name.is_none() || namespace.is_none())
            && let Some(key) = members.key()?
        {
            let value = members.value()?;
            match key {
                b"name" => name = Some(json::string(value)?),
                b"namespace" => namespace = Some(json::string(value)?),
                _ => {}
            }
        }
        Ok(Object {
            name: name.ok_or(Unreadable)?,
            namespace: namespace.unwrap_or_default(),
            form: origin.form_of_type(Encoding::Json, &self.api_version, &self.kind),
            content: super::Content::Json(self.content),
            wire,
        })
    }
}

pub fn shown<'a>(text: &'a [u8], origin: &Origin) -> Result<Shown<'a>, Unreadable> {
    let head = head(text)?;
    if head.kind != "Table" || !head.api_version.starts_with(META_GROUP) {
        return head.into_object(origin, Wire::Line).map(Shown::Object);
    }
    let rows = json::elements(Members::find(text, b"rows")?.ok_or(Unreadable)?)?;
    rows.into_iter()
        .map(|text| row(text, origin))
        .collect::<Result<_, _>>()
        .map(Shown::Table)
}

pub fn item<'a>(text: &'a [u8], shape: Shape, origin: &Origin) -> Result<Object<'a>, Unreadable> {
    let head = head(text)?;
    let is_typed = !head.kind.is_empty();
    let mut object = head.into_object(origin, Wire::Incomplete)?;
    if !is_typed {
        object.form = origin.form_of_item(Encoding::Json, shape);
    }
    Ok(object)
}

pub fn row<'a>(text: &'a [u8], origin: &Origin) -> Result<Object<'a>, Unreadable> {
    item(
        Members::find(text, b"object")?.ok_or(Unreadable)?,
        Shape::Other,
        origin,
    )
}

fn text_member<'a>(object: &'a [u8], name: &[u8]) -> Result<Cow<'a, str>, Unreadable> {
    Members::find(object, name)?.map_or(Ok(Cow::default()), |text| json::string(json::value(text)?))
}

impl<'a> Content<'a> {
    pub fn revision(self) -> Result<Revision, Unreadable> {
        let (mut version, mut deleting) = (Err(Unreadable), false);
        Members::each(self.metadata, |key, value| {
            match key {
                b"resourceVersion" => {
                    version = ResourceVersion::parse(json::string(value)?.as_bytes())
                }
                b"deletionTimestamp" => deleting = value != b"null",
                _ => {}
            }
            Ok(())
        })?;
        Ok(Revision {
            version: version?,
            deleting,
        })
    }

    pub fn digests(self) -> Result<Digests, Unreadable> {
        let mut digester = Digester::default();
        let mut members = Members::of(self.object)?;
        while let Some(key) = members.key()? {
            match key {
                // List items lack these.
                b"apiVersion" | b"kind" => drop(members.value()?),
                b"metadata" => digest_metadata(&mut members, &mut digester)?,
                b"status" => digester.add(Part::Status, &[members.value()?]),
                _ => digester.add(Part::Main, &[b"\"", key, b"\"", members.value()?]),
            }
        }
        Ok(digester.finish())
    }

    pub fn uid(self) -> Result<Cow<'a, str>, Unreadable> {
        text_member(self.metadata, b"uid")
    }

    pub fn generation(self) -> Result<[String; 2], Unreadable> {
        let number = json::value(Members::find(self.metadata, b"generation")?.ok_or(Unreadable)?)?;
        Ok([self.uid()?.into(), String::from_utf8_lossy(number).into()])
    }

    pub fn labels(self) -> Result<Labels, Unreadable> {
        let mut labels = Labels::default();
        if let Some(text) = Members::find(self.metadata, b"labels")? {
            Members::each(text, |key, value| {
                labels.add(
                    str::from_utf8(key).map_err(|_| Unreadable)?,
                    &json::string(value)?,
                );
                Ok(())
            })?;
        }
        Ok(labels)
    }

    pub fn managers(self) -> Result<Vec<Manager>, Unreadable> {
        let entries = Members::find(self.metadata, b"managedFields")?.ok_or(Unreadable)?;
        let manager = |entry| {
            let time = humantime::parse_rfc3339(&text_member(entry, b"time")?).ok();
            let age = time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            Ok(Manager::new(
                &text_member(entry, b"manager")?,
                text_member(entry, b"subresource")?.as_bytes(),
                age.unwrap_or_default().as_secs(),
                entry,
            ))
        };
        json::elements(entries)?.into_iter().map(manager).collect()
    }

    pub fn line(self) -> Result<Vec<u8>, Unreadable> {
        Ok([json::value(self.object)?, b"\n"].concat())
    }

    pub fn metadata_reply(self) -> Result<Vec<u8>, Unreadable> {
        let (api_version, kind) = METADATA_TYPE;
        let head = format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":"#);
        Ok([head.as_bytes(), json::value(self.metadata)?, b"}\n"].concat())
    }
}

fn digest_metadata(object: &mut Members<'_>, digester: &mut Digester) -> Result<(), Unreadable> {
    object.descend(|key, metadata| match key {
        b"resourceVersion" => metadata.value().map(drop),
        b"managedFields" => metadata.elements(|entries| digest_manager(entries, digester)),
        _ => metadata
            .value()
            .map(|value| digester.add(Part::Main, &[b".\"", key, b"\"", value])),
    })
}

fn digest_manager(entries: &mut Members<'_>, digester: &mut Digester) -> Result<(), Unreadable> {
    let (mut timeless, mut subresource) = (Vec::with_capacity(1024), Cow::default());
    entries.descend(|key, entry| {
        let value = entry.value()?;
        if key == b"subresource" {
            subresource = json::string(value)?;
        }
        if key != b"time" {
            for piece in [b"\"", key, b"\"", value] {
                timeless.extend_from_slice(piece);
            }
        }
        Ok(())
    })?;
    digester.add_manager(&subresource, timeless);
    Ok(())
}
