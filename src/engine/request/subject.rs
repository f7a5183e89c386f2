//! What a request can do, and to which object.

use http::Method;

use super::incoming::Incoming;
use crate::{
    api::{
        body::Target,
        media::Media,
        object::Origin,
        resource::Resource,
        route::{Route, Verb},
    },
    engine::key::{Kinds, ObjectKey, ScopeHash},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Changes nothing, and only the status code tells about the object.
    StatusCodeOnly,
    Read,
    /// Changes nothing. The reply has the object's version with content that was never stored.
    DryRun,
    /// The reply shows the result.
    Write,
    /// The reply does not show the result.
    BlindWrite,
    /// Creates an object whose name only the reply tells.
    Generate,
    /// May change any object of the resource.
    WriteAny,
}

#[derive(Clone, Debug)]
pub struct Subject {
    pub key: ObjectKey,
    pub verb: Verb,
    pub access: Access,
    pub is_status: bool,
    /// See [`Route::is_plain`].
    pub is_plain: bool,
    pub origin: Origin,
    /// It is no read from a cache, so its reply shows what etcd held after it was sent.
    pub is_consistent: bool,
}

impl Subject {
    pub fn of(incoming: &Incoming<'_>) -> Self {
        let route = incoming.route;
        let mut created = None;
        let is_token = route.resource.group.is_empty() && route.subresource == "token";
        let access = match route.verb {
            _ if route.is_stream() || is_token => Access::StatusCodeOnly,
            Verb::Get if incoming.method == Method::GET => Access::Read,
            verb if !verb.is_write() => Access::StatusCodeOnly,
            Verb::Create if route.name.is_empty() => {
                created = created_name(incoming);
                match created.as_deref() {
                    None => Access::WriteAny,
                    Some("") => Access::Generate,
                    Some(_) if route.query.is_dry_run() => Access::StatusCodeOnly,
                    Some(_) => Access::Write,
                }
            }
            _ if route.name.is_empty() => Access::WriteAny,
            Verb::Update | Verb::Patch if route.query.is_dry_run() => Access::DryRun,
            Verb::Update | Verb::Patch => Access::Write,
            // Even with `dryRun` in the query: a DELETE's body overrides it.
            _ => Access::BlindWrite,
        };
        let name = created.as_deref().unwrap_or(route.name);
        Self {
            origin: Origin::of_request(route, incoming.headers),
            ..Self::new(route, route.resource, name, access)
        }
    }

    /// The few requests for which the apiserver, before it replies, writes another resource.
    pub fn side_effect(route: &Route<'_>) -> Option<Self> {
        let (plural, name, access) = match (route.resource.group, route.resource.plural, route.verb)
        {
            ("", "bindings", Verb::Create) => ("pods", "", Access::WriteAny),
            ("", "services", Verb::DeleteCollection) => ("endpoints", "", Access::WriteAny),
            ("", "services", Verb::Delete) if !route.is_stream() => {
                ("endpoints", route.name, Access::BlindWrite)
            }
            _ => return None,
        };
        Some(Self::new(
            route,
            Resource { group: "", plural },
            name,
            access,
        ))
    }

    fn new(route: &Route<'_>, resource: Resource<'_>, name: &str, access: Access) -> Self {
        Self {
            key: ObjectKey::new(resource, route.namespace, name),
            verb: route.verb,
            access,
            is_status: route.subresource == "status",
            is_plain: route.is_plain(),
            origin: Origin::new(route.version, route.subresource),
            is_consistent: route.verb.is_write() || route.query.is_consistent(),
        }
    }

    /// The resources that it defines, if it is a CRD.
    pub fn defines(&self) -> Option<Kinds> {
        (self.key.resource() == Resource::DEFINITIONS).then(|| Kinds::defined_by(self.key.name()))
    }

    /// What may be out of date for as long as the request can still land.
    pub fn writes(&self) -> impl Iterator<Item = ScopeHash> + use<> {
        let resource = self.key.resource();
        let own = match self.access {
            Access::Write | Access::BlindWrite => Some(ScopeHash::of(&self.key)),
            Access::WriteAny => Some(ScopeHash::of(resource)),
            Access::StatusCodeOnly | Access::Read | Access::DryRun | Access::Generate => None,
        };
        let defined = own.and_then(|_| self.defines()).map(|kinds| kinds.reach());
        let within = self.is_write().then(|| ScopeHash::within(resource));
        [own, defined, within].into_iter().flatten()
    }

    pub fn is_write(&self) -> bool {
        !matches!(
            self.access,
            Access::StatusCodeOnly | Access::Read | Access::DryRun
        )
    }
}

/// Empty when the apiserver picks the name.
fn created_name(incoming: &Incoming<'_>) -> Option<String> {
    let target = Target::read(incoming.body?, Media::of(incoming.headers)?).ok()?;
    Some(target.name)
}
