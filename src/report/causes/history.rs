//! How the writes to one object differ from each other, and what that says about their cause.

use std::time::Instant;

use super::{
    comparison_budget::ComparisonBudget,
    diff::{ChangedField, changed_fields},
    names::truncated,
    target::Cause,
};
use crate::{
    api::{
        ResourceVersion,
        media::{BodyFormat, ContentType, Encoding},
        object::{ExpectedForm, Manager, Object, ReplyObjects},
    },
    engine::{Incoming, Weighed, suspects},
    report::exchange::Exchange,
};

/// A field is named until it has stayed the same for this many writes. So fields that change in
/// turn are all named.
const REMEMBERED_WRITES: u8 = 8;
const MAX_FIELDS: usize = 64;
const MAX_MANAGERS: usize = 16;
/// A history weighs this much for its fields from the start, so that finding the first few does
/// not push it, or another history, out of the cache.
const RESERVED_FIELD_BYTES: usize = 512;

/// The last write to one target, and the fields that have changed from write to write.
pub struct WriteHistory {
    /// The content type of `body`.
    media: ContentType,
    /// The last write's body. It is a copy, because `Bytes` may pin a connection's whole buffer.
    body: Box<[u8]>,
    /// The field that changed last comes first.
    recent_fields: Vec<RecentField>,
    /// Whether both bodies could be parsed in the last comparison.
    was_last_comparison_readable: bool,
    last_reply: Option<LastReply>,
    /// Whether the resource is taken to have a status subresource. A write to the object itself
    /// then cannot set its status.
    has_status_subresource: bool,
}

struct RecentField {
    field: ChangedField,
    /// 0 if the field changed in the last comparison.
    writes_ago: u8,
}

/// The object as the reply to a write showed it.
struct LastReply {
    version: ResourceVersion,
    /// The digest of each entry in `managedFields`.
    manager_digests: Vec<u32>,
}

impl WriteHistory {
    /// Starts a history with one write.
    pub fn new(media: ContentType, body: &[u8]) -> Self {
        Self {
            media,
            body: body.into(),
            recent_fields: Vec::new(),
            was_last_comparison_readable: false,
            last_reply: None,
            has_status_subresource: false,
        }
    }

    /// Keeps the next write's body. If `budget` allows, notes the fields in which it differs.
    pub fn push(
        &mut self,
        media: ContentType,
        body: &[u8],
        budget: &mut ComparisonBudget,
        now: Instant,
    ) {
        if *self.body == *body {
            return;
        }
        let earlier_body = std::mem::replace(&mut self.body, body.into());
        let earlier_media = std::mem::replace(&mut self.media, media);
        if earlier_media != media || !budget.try_spend(body.len(), now) {
            return;
        }
        let changed = changed_fields(media, &earlier_body, body);
        self.was_last_comparison_readable = changed.is_some();
        self.update_recent_fields(changed.unwrap_or_default());
    }

    fn update_recent_fields(&mut self, changed: Vec<ChangedField>) {
        let recent_fields = &mut self.recent_fields;
        for recent in recent_fields.iter_mut() {
            recent.writes_ago += 1;
        }
        recent_fields.retain(|recent| recent.writes_ago < REMEMBERED_WRITES);
        for field in changed.into_iter().take(MAX_FIELDS) {
            recent_fields.retain(|recent| recent.field.path != field.path);
            recent_fields.insert(
                0,
                RecentField {
                    field,
                    writes_ago: 0,
                },
            );
        }
        recent_fields.truncate(MAX_FIELDS);
    }

    /// The fields that have changed lately and that a write to `subresource` can set, by path.
    pub fn settable_fields(&self, subresource: &str) -> Vec<&ChangedField> {
        self.fields_preferring(|field| self.can_set(field, subresource))
    }

    /// The fields that have changed lately, by path, including a status that is only sent back.
    pub fn echoed_fields(&self) -> Vec<&ChangedField> {
        self.fields_preferring(|field| !field.is_server_maintained())
    }

    /// The recent fields that are preferred. If none is, all of them, so that something is named.
    fn fields_preferring(
        &self,
        is_preferred: impl Fn(&ChangedField) -> bool,
    ) -> Vec<&ChangedField> {
        let mut fields: Vec<_> = self
            .recent_fields
            .iter()
            .map(|recent| &recent.field)
            .collect();
        if fields.iter().any(|field| is_preferred(field)) {
            fields.retain(|field| is_preferred(field));
        }
        fields.sort_by_key(|field| &field.path);
        fields
    }

    fn can_set(&self, field: &ChangedField, subresource: &str) -> bool {
        let is_ignored_status =
            subresource.is_empty() && self.has_status_subresource && field.is_in_status();
        !field.is_server_maintained() && !is_ignored_status
    }

    /// Finds the cause of a write that the engine saw as new. Call it after [`Self::push`].
    ///
    /// A write that names a `resourceVersion` looks new whenever the object has moved, even if it
    /// asks for the same as before. Returns `None` if the write names no version, if there is no
    /// earlier reply to compare with, or if the write does ask for something new.
    pub fn explain_new_write(&mut self, exchange: &Exchange<'_>) -> Option<Cause> {
        let request = &exchange.request;
        let write = VersionedWrite::read(exchange, self.media)?;
        self.has_status_subresource |= request.route.resource.is_built_in()
            || write
                .replied_managers
                .iter()
                .any(|manager| manager.is_for_status);
        // The first reply in a history is only kept.
        let previous_reply = self.last_reply.replace(write.reply())?;

        if write.replied_version == write.sent_version {
            // The apiserver stored nothing.
            return Some(Cause::Echo);
        }
        if self.may_ask_for_something_new(request.route.subresource) {
            return None;
        }
        if write.sent_version == previous_reply.version {
            // Nobody has written since the previous write, and still the same content got a new version.
            return Some(Cause::Rewritten);
        }
        // The object that was sent still shows the other writer as the owner of the fields that
        // this write then took back. The reply may not.
        let mut writers = write.sent.managers();
        writers.extend(write.replied_managers);
        Some(Cause::Undone {
            by: likeliest_other_writer(request, &writers, &previous_reply),
        })
    }

    /// Whether the last write set a field to another value than the write before, or that is unknown.
    fn may_ask_for_something_new(&self, subresource: &str) -> bool {
        let is_newly_set = |recent: &RecentField| {
            recent.writes_ago == 0 && self.can_set(&recent.field, subresource)
        };
        !self.was_last_comparison_readable || self.recent_fields.iter().any(is_newly_set)
    }
}

impl Weighed for WriteHistory {
    fn weight(&self) -> usize {
        let field_bytes: usize = self
            .recent_fields
            .iter()
            .map(|recent| size_of::<RecentField>() + recent.field.path.len())
            .sum();
        let digest_bytes = MAX_MANAGERS * size_of::<u32>();
        size_of::<Self>() + self.body.len() + digest_bytes + field_bytes.max(RESERVED_FIELD_BYTES)
    }
}

/// A write whose body and reply are both objects with a `resourceVersion`.
struct VersionedWrite<'a> {
    sent: Object<'a>,
    sent_version: ResourceVersion,
    replied_version: ResourceVersion,
    replied_managers: Vec<Manager>,
}

impl<'a> VersionedWrite<'a> {
    /// `None` if the exchange is no such write. A patch, for one, need not name its object.
    fn read(exchange: &Exchange<'a>, media: ContentType) -> Option<Self> {
        let sent_encoding = match media {
            ContentType::Document(encoding) => encoding,
            ContentType::Apply | ContentType::Merge | ContentType::JsonPatch => Encoding::Json,
        };
        let sent = read_object(exchange.request.body?, sent_encoding)?;
        let sent_version = sent.revision().ok()?.version;

        let reply = exchange.reply?;
        let replied = read_object(reply.body?, BodyFormat::of(reply.headers)?.encoding)?;
        Some(Self {
            sent,
            sent_version,
            replied_version: replied.revision().ok()?.version,
            replied_managers: replied.managers(),
        })
    }

    /// What is kept of the reply until the next write.
    fn reply(&self) -> LastReply {
        let managers = self.replied_managers.iter().take(MAX_MANAGERS);
        LastReply {
            version: self.replied_version,
            manager_digests: managers.map(|manager| manager.digest).collect(),
        }
    }
}

fn read_object(body: &[u8], encoding: Encoding) -> Option<Object<'_>> {
    match ReplyObjects::read(body, encoding, &ExpectedForm::new("", "")) {
        Ok(ReplyObjects::Object(object)) => Some(object),
        _ => None,
    }
}

/// The field manager that most likely undid the previous write: one whose entry has changed since
/// that write's reply. It is never the request's own.
fn likeliest_other_writer(
    request: &Incoming<'_>,
    writers: &[Manager],
    previous_reply: &LastReply,
) -> Option<Box<str>> {
    let own_manager = request.field_manager();
    let mut others = suspects(writers, request.route.subresource == "status");
    others.retain(|writer| writer.name != own_manager);
    let changed = others
        .iter()
        .find(|writer| !previous_reply.manager_digests.contains(&writer.digest));
    Some(truncated(&changed?.name))
}
