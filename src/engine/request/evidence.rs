//! What a reply says about the object that was asked about.

use http::StatusCode;

use super::subject::{Access, Subject};
use crate::{
    api::{
        ResourceVersion,
        list::{ListReader, Listed},
        object::{Object, Revision, Shown},
        reply::Reply,
        route::Verb,
    },
    engine::{key::ObjectKey, reason::Reason},
};

pub enum Evidence<'a> {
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
    Deleted(Vec<Deleted>),
    /// So may any object of the resource.
    DoubtAll,
}

pub struct Deleted {
    pub key: ObjectKey,
    pub uid: Option<String>,
}

impl<'a> Evidence<'a> {
    /// `reply` is `None` when the body was not read.
    pub fn of(subject: &Subject, code: StatusCode, reply: Option<&'a Reply<'_>>) -> Self {
        let (resource, name) = (subject.key.resource(), subject.key.name());
        let status = || reply.and_then(|reply| reply.status().ok());
        match (code.as_u16(), subject.access) {
            (401, _) => Self::Nothing,
            // Even a refusal can come after some of the objects are gone.
            (_, Access::WriteAny) => {
                let is_deletion = subject.verb == Verb::DeleteCollection && code.is_success();
                reply
                    .filter(|_| is_deletion)
                    .and_then(|reply| deleted(subject, reply))
                    .map_or(Self::DoubtAll, Self::Deleted)
            }
            (404, _) => Self::Absent {
                is_from_storage: status().is_some_and(|s| s.says_absent(resource, name)),
            },
            (409, _) if status().is_some_and(|s| s.says_exists(resource, name)) => Self::Exists,
            // The caller may take these to mean that the object is not as it thought.
            (409 | 410 | 422, _) => Self::Doubt,
            (403 | 429, _)
            | (_, Access::StatusCodeOnly)
            | (400.., Access::Read | Access::DryRun) => Self::Nothing,
            (200..300, access) if access != Access::BlindWrite => match reply {
                Some(reply) => Self::of_success(subject, reply),
                None => Self::Doubt,
            },
            // Even a 406 can come after the write was stored.
            _ => Self::Doubt,
        }
    }

    fn of_success(subject: &Subject, reply: &'a Reply<'_>) -> Self {
        let (namespace, name) = (subject.key.namespace(), subject.key.name());
        match reply.shown(&subject.origin) {
            Ok(Shown::Object(object)) if object.name == name && object.namespace == namespace => {
                object
                    .revision()
                    .map_or(Self::Doubt, |revision| Self::Object(object, revision))
            }
            Ok(_) if subject.access == Access::DryRun => Self::Doubt,
            Ok(shown) => Self::Others(shown),
            Err(_) => Self::DoubtAll,
        }
    }

    /// The reply's object, unless it is a dry run's.
    pub fn stored_object(&self, subject: &Subject) -> Option<(&Object<'a>, ResourceVersion)> {
        match self {
            Self::Object(object, revision) if subject.access != Access::DryRun => {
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
fn deleted(subject: &Subject, reply: &Reply<'_>) -> Option<Vec<Deleted>> {
    let (resource, mut objects, mut is_whole) = (subject.key.resource(), Vec::new(), false);
    let mut note = |listed: Listed<'_>| match listed {
        Listed::Item(object) => objects.push(Deleted {
            key: ObjectKey::new(resource, &object.namespace, &object.name),
            uid: object.uid().map(String::from),
        }),
        Listed::End(_) => is_whole = true,
    };
    ListReader::new(reply.encoding()?, subject.origin)
        .ok()?
        .feed(reply.body()?, &mut note)
        .ok()?;
    is_whole.then_some(objects)
}
