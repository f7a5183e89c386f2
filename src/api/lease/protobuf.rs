//! Reading a Lease from protobuf, which is what a typed Go client sends.
//!
//! The message has two parts, the metadata and the spec, and each is a message of its own.

use time::OffsetDateTime;

use super::{
    ACQUIRE_TIME, DURATION, HOLDER, Lease, PREFERRED_HOLDER, RENEW_TIME, SPEC, STRATEGY,
    ServerFields, StretchAnnotation, TRANSITIONS, annotation, checked_seconds,
};
use crate::api::{
    ResourceVersion, Unreadable,
    media::Encoding,
    object::Digest,
    protobuf::{Envelope, Field, field, fields, find_number, find_text, varint},
};

pub(super) fn micro_time(message: &[u8]) -> Option<OffsetDateTime> {
    let seconds = find_number(message, field::SECONDS).ok()??;
    let nanos = find_number(message, field::NANOS).ok()?.unwrap_or(0);
    let time = OffsetDateTime::from_unix_timestamp(seconds.cast_signed()).ok()?;
    time.replace_nanosecond(nanos.try_into().ok()?).ok()
}

pub(super) fn read(body: &[u8]) -> Result<Lease, Unreadable> {
    let envelope = Envelope::open(body)?;
    if envelope.kind != "Lease" {
        return Err(Unreadable);
    }
    let mut builder = LeaseBuilder::default();
    for part in fields(envelope.message) {
        let part = part?;
        for member in fields(part.value) {
            let member = member?;
            match part.number {
                field::METADATA => builder.add_metadata_field(&member)?,
                SPEC => builder.add_spec_field(&member)?,
                unknown => builder.add_other_field(unknown, &member),
            }
        }
    }
    Ok(builder.finish())
}

/// What has been read of a Lease so far.
#[derive(Default)]
struct LeaseBuilder<'a> {
    version: Option<ResourceVersion>,
    holder: &'a str,
    seconds: u32,
    renewed: &'a [u8],
    annotation: Option<StretchAnnotation>,
    server_fields: ServerFields,
    other_fields: blake3::Hasher,
    /// The part's number and the field's number, for each field in `other_fields`.
    other_numbers: Vec<(u64, u64)>,
}

impl<'a> LeaseBuilder<'a> {
    fn add_metadata_field(&mut self, member: &Field<'a>) -> Result<(), Unreadable> {
        // Go writes even the strings that are not set, and its releases differ in which those are.
        if member.value.is_empty() {
            return Ok(());
        }
        let server = &mut self.server_fields;
        match member.number {
            field::RESOURCE_VERSION => self.version = ResourceVersion::parse(member.value).ok(),
            field::UID => extend_digest(&mut server.uid, member),
            field::CREATION_TIMESTAMP => extend_digest(&mut server.creation_timestamp, member),
            field::MANAGED_FIELDS => extend_digest(&mut server.managed_fields, member),
            field::ANNOTATIONS if annotation::is_annotation(member) => {
                self.annotation = StretchAnnotation::parse(find_text(member.value, field::VALUE)?);
            }
            _ => self.add_other_field(field::METADATA, member),
        }
        Ok(())
    }

    fn add_spec_field(&mut self, member: &Field<'a>) -> Result<(), Unreadable> {
        match member.number {
            HOLDER => self.holder = str::from_utf8(member.value).map_err(|_| Unreadable)?,
            DURATION => {
                let seconds = varint(member.value)?.ok_or(Unreadable)?;
                self.seconds = checked_seconds(seconds.value)?;
            }
            RENEW_TIME => self.renewed = member.value,
            _ => self.add_other_field(SPEC, member),
        }
        Ok(())
    }

    fn add_other_field(&mut self, part: u64, member: &Field<'_>) {
        self.other_fields.update(&part.to_le_bytes());
        self.other_fields.update(member.encoded);
        self.other_numbers.push((part, member.number));
    }

    fn finish(self) -> Lease {
        let has = |part: u64, number: u64| self.other_numbers.contains(&(part, number));
        Lease {
            encoding: Encoding::Protobuf,
            version: self.version,
            holder: self.holder.into(),
            seconds: self.seconds,
            renewed: self.renewed.into(),
            is_coordinated: has(SPEC, STRATEGY) || has(SPEC, PREFERRED_HOLDER),
            has_election_fields: has(SPEC, ACQUIRE_TIME) && has(SPEC, TRANSITIONS),
            has_labels_or_owners: has(field::METADATA, field::LABELS)
                || has(field::METADATA, field::OWNER_REFERENCES),
            annotation: self
                .annotation
                .filter(|annotation| annotation.to == self.seconds),
            has_any_stretch_annotation: self.annotation.is_some(),
            server_fields: self.server_fields,
            other_fields: self.other_fields.finalize(),
        }
    }
}

/// Makes `digest` cover one more value. A list such as `managedFields` is one field an element.
fn extend_digest(digest: &mut Option<Digest>, member: &Field<'_>) {
    let mut hasher = blake3::Hasher::new();
    if let Some(earlier) = digest {
        hasher.update(earlier.as_bytes());
    }
    hasher.update(member.value);
    *digest = Some(hasher.finalize());
}
