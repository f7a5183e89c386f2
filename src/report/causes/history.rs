//! How the writes to one object differ from each other, and what that says about them.

use super::{
    changes::{
        Field, {self},
    },
    target::Cause,
    text::{clipped, own_manager},
};
use crate::{
    api::{
        ResourceVersion,
        media::{Encoding, Media},
        object::{Manager, Object, Origin, Shown},
    },
    engine::{Incoming, Weighed, suspects},
    report::Exchange,
};

/// Fields that move in turn are all named. One that has stood still for this many writes is not.
const REMEMBERED_WRITES: u8 = 8;
const MOST_FIELDS: usize = 64;
const MOST_MANAGERS: usize = 16;

pub struct History {
    media: Media,
    body: Box<[u8]>,
    /// With how many writes ago each last changed.
    fields: Vec<(Field, u8)>,
    /// The last two bodies that were compared asked for the same.
    is_steady: bool,
    /// The version and the managers' digests in the last reply.
    left: Option<(ResourceVersion, Vec<u32>)>,
    /// The kind keeps its status apart.
    has_status: bool,
}

impl History {
    pub fn new(media: Media, body: &[u8]) -> Self {
        Self {
            media,
            // Copied, because `Bytes` may pin a connection's whole buffer.
            body: body.into(),
            fields: Vec::new(),
            is_steady: false,
            left: None,
            has_status: false,
        }
    }

    /// `may_compare` is asked only if the body differs, since comparing takes two parses.
    pub fn push(&mut self, media: Media, body: &[u8], may_compare: impl FnOnce() -> bool) {
        if *self.body == *body {
            return;
        }
        let earlier = std::mem::replace(&mut self.body, body.into());
        if std::mem::replace(&mut self.media, media) != media || !may_compare() {
            return;
        }
        self.fields.retain_mut(|(_, age)| {
            *age += 1;
            *age < REMEMBERED_WRITES
        });
        let changed = changes::changed_fields(media, &earlier, body);
        self.is_steady = changed.is_some();
        for field in changed.into_iter().flatten().take(MOST_FIELDS) {
            self.fields.retain(|(own, _)| own.path != field.path);
            self.fields.insert(0, (field, 0));
        }
        self.fields.truncate(MOST_FIELDS);
    }

    /// The fields that have changed lately. With `is_echo` false, only those that a write to
    /// `subresource` can set.
    pub fn fields(&self, subresource: &str, is_echo: bool) -> Vec<&Field> {
        let all = self.fields.iter().map(|(field, _)| field);
        let is_named = |field: &&Field| match is_echo {
            true => !field.is_bookkeeping(),
            false => self.can_set(field, subresource),
        };
        let mut fields: Vec<_> = all.clone().filter(is_named).collect();
        if fields.is_empty() {
            fields.extend(all);
        }
        fields.sort_by_key(|field| &field.path);
        fields
    }

    fn can_set(&self, field: &Field, subresource: &str) -> bool {
        match subresource {
            _ if field.is_bookkeeping() => false,
            "" => !(self.has_status && field.is_of_status()),
            _ => true,
        }
    }

    /// For a write that names a version, and so never repeats to the letter. `None` if it does not,
    /// or if it asks for something new.
    pub fn explain(&mut self, exchange: &Exchange<'_>) -> Option<Cause> {
        let request = &exchange.request;
        let sent = sent_object(request, self.media)?;
        let named = sent.revision().ok()?.version;
        let shown = exchange.reply?.object()?;
        let (version, managers) = (shown.revision().ok()?.version, shown.managers());
        self.has_status |= request.route.resource.is_built_in()
            || managers.iter().any(|manager| manager.is_of_status);
        let digests = managers.iter().take(MOST_MANAGERS).map(|it| it.digest);
        let (left_version, left_managers) = self.left.replace((version, digests.collect()))?;
        if version == named {
            return Some(Cause::Echo);
        }
        let subresource = request.route.subresource;
        let is_new = |(field, age): &(Field, u8)| *age == 0 && self.can_set(field, subresource);
        if !self.is_steady || self.fields.iter().any(is_new) {
            return None;
        }
        if named == left_version {
            return Some(Cause::Rewritten);
        }
        // What the sender has read still shows the fields that its write then takes from the rival.
        let mut writers = sent.managers();
        writers.extend(managers);
        Some(Cause::Undone(rival(request, writers, &left_managers)))
    }
}

/// One whose entry has changed since the last reply, or else the most recent.
fn rival(request: &Incoming<'_>, writers: Vec<Manager>, left: &[u32]) -> Option<Box<str>> {
    let (own, is_status) = (own_manager(request), request.route.subresource == "status");
    let mut others = suspects(&writers, is_status);
    others.retain(|writer| writer.name != own);
    let active = others.iter().find(|it| !left.contains(&it.digest));
    active.or(others.first()).map(|it| clipped(&it.name))
}

/// A patch need not name its object, and is then no object.
fn sent_object<'a>(request: &Incoming<'a>, media: Media) -> Option<Object<'a>> {
    let encoding = match media {
        Media::Document(encoding) => encoding,
        Media::Apply | Media::Merge | Media::JsonPatch => Encoding::Json,
    };
    match Shown::read(request.body?, encoding, &Origin::new("", "")) {
        Ok(Shown::Object(object)) => Some(object),
        _ => None,
    }
}

impl Weighed for History {
    /// It holds room for a few fields from the start, so that learning them pushes nothing out.
    fn weight(&self) -> usize {
        let fields = self.fields.iter();
        let fields = fields.map(|entry| size_of_val(entry) + entry.0.path.len());
        size_of::<Self>() + self.body.len() + 4 * MOST_MANAGERS + fields.sum::<usize>().max(512)
    }
}
