//! What a reply says about the object that was asked about.

use http::StatusCode;

use super::{
    Reason,
    key::Key,
    request::{Effect, Subject},
};
use crate::api::{
    Version,
    list::{ListReader, Listed},
    object::{Object, Revision, Shown},
    reply::Reply,
    route::Verb,
};

pub enum Finding<'a> {
    /// The request was turned away before it got to the object.
    Nothing,
    /// The object, as it was after the request.
    Object(Object<'a>, Revision),
    /// Objects that no proof can be built on: a table's rows, or one under a new name.
    Others(Shown<'a>),
    Absent {
        is_from_storage: bool,
    },
    Exists,
    /// The object may differ from what is known.
    Doubt,
    /// So may these, which a delete of a collection has named.
    Swept(Vec<Key>),
    /// So may any object of the resource.
    DoubtAll,
}

impl<'a> Finding<'a> {
    /// `reply` is `None` when the body was not read.
    pub fn of(subject: &Subject, code: StatusCode, reply: Option<&'a Reply<'_>>) -> Self {
        let (resource, _, name) = subject.key.parts();
        let status = || reply.and_then(|reply| reply.status().ok());
        match (code.as_u16(), subject.effect) {
            (401, _) => Self::Nothing,
            // Even a refusal can come after some of the objects are gone.
            (_, Effect::Sweep) => {
                let is_deletion = subject.verb == Verb::DeleteCollection && code.is_success();
                reply
                    .filter(|_| is_deletion)
                    .and_then(|reply| deleted(subject, reply))
                    .map_or(Self::DoubtAll, Self::Swept)
            }
            (404, _) => Self::Absent {
                is_from_storage: status().is_some_and(|s| s.says_absent(resource, name)),
            },
            (409, _) if status().is_some_and(|s| s.says_exists(resource, name)) => Self::Exists,
            // The caller may take these to mean that the object is not as it thought.
            (409 | 410 | 422, _) => Self::Doubt,
            (403 | 429, _) | (_, Effect::Glance) | (400.., Effect::Read | Effect::DryRun) => {
                Self::Nothing
            }
            (200..300, effect) if effect != Effect::BlindWrite => match reply {
                Some(reply) => Self::of_success(subject, reply),
                None => Self::Doubt,
            },
            // Even a 406 can come after the write was stored.
            _ => Self::Doubt,
        }
    }

    fn of_success(subject: &Subject, reply: &'a Reply<'_>) -> Self {
        let (_, namespace, name) = subject.key.parts();
        match reply.shown(&subject.origin) {
            Ok(Shown::Object(object)) if object.name == name && object.namespace == namespace => {
                object
                    .revision()
                    .map_or(Self::Doubt, |revision| Self::Object(object, revision))
            }
            Ok(_) if subject.effect == Effect::DryRun => Self::Doubt,
            Ok(shown) => Self::Others(shown),
            Err(_) => Self::DoubtAll,
        }
    }

    /// The reply's object, unless it is a dry run's.
    pub fn stored_object(&self, subject: &Subject) -> Option<(&Object<'a>, Version)> {
        match self {
            Self::Object(object, revision) if subject.effect != Effect::DryRun => {
                Some((object, revision.version))
            }
            _ => None,
        }
    }

    /// Why a request that always gets this reply can never be proven.
    pub fn obstacle(&self, verb: Verb) -> Option<Reason> {
        match (self, verb) {
            (Self::Object(_, revision), _) => revision.deleting.then_some(Reason::Deleting),
            (
                Self::Absent {
                    is_from_storage: true,
                },
                Verb::Get | Verb::Delete,
            )
            | (Self::Exists, Verb::Create) => None,
            _ => Some(Reason::Failing),
        }
    }
}

/// A delete of a collection replies with the list of what it deleted.
fn deleted(subject: &Subject, reply: &Reply<'_>) -> Option<Vec<Key>> {
    let (resource, mut keys, mut is_whole) = (subject.key.parts().0, Vec::new(), false);
    let mut note = |listed: Listed<'_>| match listed {
        Listed::Item(object) => keys.push(Key::new(resource, &object.namespace, &object.name)),
        Listed::End(_) => is_whole = true,
    };
    ListReader::new(reply.encoding()?, subject.origin)
        .ok()?
        .feed(reply.body()?, &mut note)
        .ok()?;
    is_whole.then_some(keys)
}
