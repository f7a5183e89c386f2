//! An object's facts, from protobuf. The field numbers are the same for every kind.

use super::{
    Digests, METADATA_TYPE, Manager, Object, Origin, Revision, Shape, Wire,
    digest::{Digester, Part},
};
use crate::api::{
    ResourceVersion, Unreadable,
    media::Encoding,
    protobuf::{
        Envelope, field, fields, find, find_text, {self},
    },
    selector::Labels,
};

#[derive(Clone, Copy, Debug)]
pub struct Content<'a> {
    message: &'a [u8],
    metadata: &'a [u8],
}

pub fn enveloped<'a>(bytes: &'a [u8], origin: &Origin) -> Result<Object<'a>, Unreadable> {
    let envelope = Envelope::open(bytes)?;
    Ok(Object {
        form: origin.form_of_type(Encoding::Protobuf, envelope.api_version, envelope.kind),
        wire: Wire::Exactly(bytes),
        ..message(envelope.message, Shape::Other, origin)?
    })
}

pub fn message<'a>(
    message: &'a [u8],
    shape: Shape,
    origin: &Origin,
) -> Result<Object<'a>, Unreadable> {
    let metadata = find(message, field::METADATA)?;
    let name = Some(find_text(metadata, field::NAME)?).filter(|name| !name.is_empty());
    Ok(Object {
        name: name.ok_or(Unreadable)?.into(),
        namespace: find_text(metadata, field::NAMESPACE)?.into(),
        form: origin.form_of_item(Encoding::Protobuf, shape),
        content: super::Content::Protobuf(Content { message, metadata }),
        wire: Wire::Incomplete,
    })
}

impl<'a> Content<'a> {
    fn repeated(self, number: u64) -> impl Iterator<Item = Result<&'a [u8], Unreadable>> {
        fields(self.metadata)
            .filter(move |found| found.as_ref().map_or(true, |found| found.number == number))
            .map(|found| found.map(|found| found.value))
    }

    pub fn revision(self) -> Result<Revision, Unreadable> {
        Ok(Revision {
            version: ResourceVersion::parse(find(self.metadata, field::RESOURCE_VERSION)?)?,
            deleting: self
                .repeated(field::DELETION_TIMESTAMP)
                .next()
                .transpose()?
                .is_some(),
        })
    }

    pub fn digests(self) -> Result<Digests, Unreadable> {
        // Only in a message of exactly metadata, spec and status is the third known to be status.
        let has_status = fields(self.message)
            .map(|member| member.map(|member| member.number))
            .eq((1..=field::STATUS).map(Ok));
        let mut digester = Digester::default();
        for member in fields(self.message) {
            let member = member?;
            match member.number {
                field::METADATA => digest_metadata(member.value, &mut digester)?,
                field::STATUS if has_status => digester.add(Part::Status, &[member.encoded]),
                _ => digester.add(Part::Main, &[member.encoded]),
            }
        }
        Ok(digester.finish())
    }

    pub fn uid(self) -> Result<&'a str, Unreadable> {
        find_text(self.metadata, field::UID)
    }

    pub fn generation(self) -> Result<[String; 2], Unreadable> {
        let number = protobuf::varint(find(self.metadata, field::GENERATION)?)?;
        Ok([self.uid()?.into(), number.ok_or(Unreadable)?.0.to_string()])
    }

    pub fn labels(self) -> Result<Labels, Unreadable> {
        let mut labels = Labels::default();
        for pair in self.repeated(field::LABELS) {
            labels.add(find_text(pair?, 1)?, find_text(pair?, 2)?);
        }
        Ok(labels)
    }

    pub fn managers(self) -> Result<Vec<Manager>, Unreadable> {
        let manager = |entry: Result<&[u8], Unreadable>| {
            let seconds = protobuf::varint(find(find(entry?, field::MANAGER_TIME)?, 1)?)?;
            Ok(Manager::new(
                find_text(entry?, field::MANAGER_NAME)?,
                find(entry?, field::MANAGER_SUBRESOURCE)?,
                seconds.unwrap_or_default().0,
                entry?,
            ))
        };
        self.repeated(field::MANAGED_FIELDS).map(manager).collect()
    }

    pub fn metadata_reply(self) -> Vec<u8> {
        let (api_version, kind) = METADATA_TYPE;
        let mut message = Vec::new();
        protobuf::put(&mut message, field::METADATA, self.metadata);
        Envelope {
            api_version,
            kind,
            message: &message,
        }
        .seal()
    }
}

fn digest_metadata(metadata: &[u8], digester: &mut Digester) -> Result<(), Unreadable> {
    for member in fields(metadata) {
        let member = member?;
        match member.number {
            field::RESOURCE_VERSION => {}
            field::MANAGED_FIELDS => {
                let mut timeless = Vec::with_capacity(member.value.len());
                for piece in fields(member.value) {
                    let piece = piece?;
                    if piece.number != field::MANAGER_TIME {
                        timeless.extend_from_slice(piece.encoded);
                    }
                }
                digester.add_manager(
                    find_text(member.value, field::MANAGER_SUBRESOURCE)?,
                    timeless,
                );
            }
            // No field starts with a zero byte, so this sets metadata apart from the rest.
            _ => digester.add(Part::Main, &[&[0], member.encoded]),
        }
    }
    Ok(())
}
