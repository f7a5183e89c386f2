//! What a request can do, and to which object.
//!
//! Every request that can write must be recognised as one, whether or not it is ever answered:
//! while it may still land, the objects that it can change get no local answer.

use http::Method;

use crate::{
    api::{
        body::{self, WriteTarget},
        media::ContentType,
        object::ExpectedForm,
        resource::Resource,
        route::{Route, Verb},
    },
    engine::types::{Incoming, ObjectKey, ResourceSet, ScopeHash},
};

/// What a request does to stored objects, and what its reply shows of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It changes nothing, and only the status code tells about the object.
    StatusCodeOnly,
    /// A GET of one object.
    Read,
    /// It changes nothing. The reply has the object's version, with content that was never stored.
    DryRun,
    /// It writes one object, and the reply shows the result.
    Write,
    /// It writes one object, and the reply does not show the result, as with a DELETE.
    BlindWrite,
    /// It creates an object whose name only the reply tells.
    Generate,
    /// It may change any object of the resource.
    WriteAny,
}

/// The object that a request is about, and what the request does to it.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Its name is empty if the request names no one object.
    pub key: ObjectKey,
    pub verb: Verb,
    pub access: Access,
    /// The request is on the status subresource.
    pub is_status: bool,
    /// See [`Route::is_on_object_status_or_scale`].
    pub is_on_object_status_or_scale: bool,
    pub expected_form: ExpectedForm,
    /// The request is no read from a cache, so its reply shows what etcd held after it was sent.
    pub is_consistent: bool,
    /// The request is a DELETE of the object itself, and is known to be no dry run.
    pub is_real_delete: bool,
}

impl Subject {
    /// For a request on a resource that is neither a list nor a watch.
    pub fn of(incoming: &Incoming<'_>) -> Self {
        let route = incoming.route;
        let is_create = route.verb == Verb::Create && route.name.is_empty();
        let mut subject = if is_create && !is_opaque(route) {
            Self::of_create(incoming)
        } else {
            Self::new(route, route.resource, route.name, access_of(incoming))
        };
        subject.expected_form = ExpectedForm::of_request(route, incoming.headers);
        subject.is_real_delete = is_real_delete(incoming);
        subject
    }

    /// A create names its object in its body.
    fn of_create(incoming: &Incoming<'_>) -> Self {
        let route = incoming.route;
        let Some(name) = name_in_body(incoming) else {
            return Self::new(route, route.resource, "", Access::WriteAny);
        };
        let access = if name.is_empty() {
            Access::Generate
        } else if route.query.is_dry_run() {
            Access::StatusCodeOnly
        } else {
            Access::Write
        };
        Self::new(route, route.resource, &name, access)
    }

    /// What the apiserver also writes, in another resource, before it replies. Few requests have that.
    pub fn side_effect(route: &Route<'_>) -> Option<Self> {
        let also_writes = |plural, name, access| {
            Some(Self::new(
                route,
                Resource { group: "", plural },
                name,
                access,
            ))
        };
        match (route.resource.group, route.resource.plural, route.verb) {
            ("", "bindings", Verb::Create) => also_writes("pods", "", Access::WriteAny),
            ("", "services", Verb::DeleteCollection) => {
                also_writes("endpoints", "", Access::WriteAny)
            }
            ("", "services", Verb::Delete) if !route.is_stream() => {
                also_writes("endpoints", route.name, Access::BlindWrite)
            }
            _ => None,
        }
    }

    fn new(route: &Route<'_>, resource: Resource<'_>, name: &str, access: Access) -> Self {
        Self {
            key: ObjectKey::new(resource, route.namespace, name),
            verb: route.verb,
            access,
            is_status: route.subresource == "status",
            is_on_object_status_or_scale: route.is_on_object_status_or_scale(),
            expected_form: ExpectedForm::new(route.version, route.subresource),
            is_consistent: route.verb.is_write() || route.query.is_consistent(),
            is_real_delete: false,
        }
    }

    /// The resources that the object defines, if it is a CRD.
    pub fn defines(&self) -> Option<ResourceSet> {
        if self.key.resource() != Resource::CRDS {
            return None;
        }
        Some(ResourceSet::defined_by(self.key.name()))
    }

    /// Everything that may be out of date for as long as the request can still land.
    pub fn written_scopes(&self) -> impl Iterator<Item = ScopeHash> + use<> {
        let resource = self.key.resource();
        let existing_objects = match self.access {
            Access::Write | Access::BlindWrite => Some(ScopeHash::of(&self.key)),
            Access::WriteAny => Some(ScopeHash::of(resource)),
            Access::StatusCodeOnly | Access::Read | Access::DryRun | Access::Generate => None,
        };
        // A write to a CRD can change what is a no-op on every object of its kind.
        let defined = match existing_objects {
            Some(_) => self.defines().map(|resources| resources.scope_hash()),
            None => None,
        };
        let lists = self.is_write().then(|| ScopeHash::some_object_of(resource));
        [existing_objects, defined, lists].into_iter().flatten()
    }

    /// Whether the request can change what is stored.
    pub fn is_write(&self) -> bool {
        !matches!(
            self.access,
            Access::StatusCodeOnly | Access::Read | Access::DryRun
        )
    }
}

/// Exec, logs, proxying and the minting of a token say nothing about the object that they name.
fn is_opaque(route: &Route<'_>) -> bool {
    let is_token = route.resource.group.is_empty() && route.subresource == "token";
    route.is_stream() || is_token
}

fn access_of(incoming: &Incoming<'_>) -> Access {
    let route = incoming.route;
    if is_opaque(route) {
        return Access::StatusCodeOnly;
    }
    match route.verb {
        Verb::Get if incoming.method == Method::GET => Access::Read,
        verb if !verb.is_write() => Access::StatusCodeOnly,
        _ if route.name.is_empty() => Access::WriteAny,
        Verb::Update | Verb::Patch if route.query.is_dry_run() => Access::DryRun,
        Verb::Update | Verb::Patch => Access::Write,
        // Even with `dryRun` in the query: a DELETE's body overrides that.
        _ => Access::BlindWrite,
    }
}

fn is_real_delete(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    if route.verb != Verb::Delete
        || !route.subresource.is_empty()
        || route.query.get("dryRun").is_some()
    {
        return false;
    }
    match (incoming.body, ContentType::of(incoming.headers)) {
        (Some(options), _) if options.is_empty() => true,
        (Some(options), Some(media)) => body::asks_for_dry_run(options, media) == Ok(false),
        _ => false,
    }
}

/// Empty when the apiserver picks the name, and `None` when the body can't be read.
fn name_in_body(incoming: &Incoming<'_>) -> Option<String> {
    let media = ContentType::of(incoming.headers)?;
    let target = WriteTarget::read(incoming.body?, media).ok()?;
    Some(target.name)
}
