//! What a list holds, and whether a sighting contradicts that.

use foldhash::HashMap;

use crate::{
    api::{
        ResourceVersion,
        id::Id,
        list::{ListReader, Listed},
        object::Origin,
        reply::Reply,
        selector::{Labels, Selector},
    },
    engine::{key::ObjectKey, ledger::Sighting},
};

/// A row of the table, and the allocations of its key and its labels.
const MEMBER: usize = 2 * size_of::<(ObjectKey, Member)>() + 64;

struct Member {
    version: Option<ResourceVersion>,
    labels: Option<Labels>,
}

pub struct Contents {
    pub version: ResourceVersion,
    /// Stands for the names and versions of its items.
    pub items: Id,
    selector: Selector,
    members: HashMap<ObjectKey, Member>,
    pub bytes: usize,
}

impl Contents {
    /// `None` unless the reply is a whole list with a version.
    pub fn read(
        scope: &ObjectKey,
        selector: Selector,
        origin: Origin,
        reply: &Reply<'_>,
    ) -> Option<Self> {
        let (mut members, mut bytes, mut end) = (HashMap::default(), 0, None);
        let mut items = Id::of(());
        let mut note = |listed: Listed<'_>| match listed {
            Listed::Item(object) => {
                let key = ObjectKey::new(scope.resource(), &object.namespace, &object.name);
                let labels = object.labels();
                bytes += MEMBER + key.as_str().len() + labels.as_ref().map_or(0, Labels::bytes);
                let version = object.revision().ok().map(|revision| revision.version);
                items = Id::of((items, &key, version.map(ResourceVersion::get)));
                members.insert(key, Member { version, labels });
            }
            Listed::End(last) => end = Some(last),
        };
        let mut reader = ListReader::new(reply.encoding()?, origin).ok()?;
        reader.feed(reply.body()?, &mut note).ok()?;
        let version = end.filter(|end| end.next_page.is_empty())?.version?;
        Some(Self {
            version,
            items,
            selector,
            members,
            bytes,
        })
    }

    /// For a sighting in the list's namespace. What is not understood contradicts it.
    pub fn is_contradicted_by(&self, sighting: &Sighting) -> bool {
        match sighting {
            _ if sighting.version().is_some_and(|it| it <= self.version) => false,
            Sighting::Object { key, labels, .. } => {
                self.members.contains_key(key)
                    || self
                        .selector
                        .may_select(key.namespace(), key.name(), labels.as_ref())
            }
            Sighting::Absent(key) => self.members.contains_key(key),
            Sighting::List(list) => self.members.iter().any(|(key, member)| {
                list.may_have_lost(key, member.version, member.labels.as_ref())
            }),
            Sighting::Unknown(_) => true,
        }
    }
}
