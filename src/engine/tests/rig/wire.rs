//! The model's requests, replies and objects, as bytes.

use bytes::Bytes;
use http::{HeaderMap, Method, header};

use super::server::{Op, State, Stored, Version, namespace};

pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub name: usize,
    pub op: Op,
    pub view: View,
}

/// How objects are asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct View {
    pub is_v2: bool,
    pub is_metadata: bool,
}

pub struct Sent {
    pub method: Method,
    pub path: String,
    pub query: &'static str,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl View {
    fn api_version(self) -> &'static str {
        if self.is_v2 { "v2" } else { "v1" }
    }

    pub fn collection(self, group: &str, namespace: Option<usize>) -> String {
        let namespace = namespace.map(|number| format!("/namespaces/ns{number}"));
        format!(
            "/apis/{group}/{}{}/things",
            self.api_version(),
            namespace.unwrap_or_default()
        )
    }

    pub fn object(self, name: usize, version: Version, state: State) -> String {
        let State {
            uid,
            spec,
            items,
            is_defaulted,
            has_extra,
            is_labelled,
            is_deleting,
            status,
            phase,
        } = state;
        let deletion = if is_deleting {
            r#""deletionTimestamp":"now","#
        } else {
            ""
        };
        let metadata = format!(
            r#"{{"name":"n{name}","namespace":"ns{}","uid":"{uid}","resourceVersion":"{version}",{deletion}"labels":{{"mine":"{is_labelled}"}},"managedFields":[{{"manager":"m","time":"{version}"}}]}}"#,
            namespace(name)
        );
        if self.is_metadata {
            return format!(
                r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{metadata}}}"#
            );
        }
        let (api_version, phase) = (self.api_version(), if self.is_v2 { phase } else { 0 });
        format!(
            r#"{{"kind":"Thing","apiVersion":"test/{api_version}","metadata":{metadata},"spec":[{spec},{items},{is_defaulted},{has_extra}],"status":[{status},{phase}]}}"#
        )
    }

    pub fn event(self, kind: &str, name: usize, version: Version, state: State) -> String {
        event(kind, &self.object(name, version, state))
    }

    pub fn list(
        self,
        version: Version,
        items: impl Iterator<Item = (usize, Stored)>,
        next_page: &str,
    ) -> String {
        let item = |(name, stored): (usize, Stored)| {
            Some(self.object(name, stored.version, stored.state?))
        };
        let items: Vec<_> = items.filter_map(item).collect();
        format!(
            r#"{{"kind":"ThingList","metadata":{{"resourceVersion":"{version}","continue":"{next_page}"}},"items":[{}]}}"#,
            items.join(",")
        )
    }
}

pub fn event(kind: &str, object: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

pub fn definition(group: &str, generation: u64) -> String {
    format!(
        r#"{{"kind":"CustomResourceDefinition","metadata":{{"name":"things.{group}","uid":"1","generation":{generation},"resourceVersion":"{generation}"}}}}"#
    )
}

impl Sent {
    pub fn new(method: Method, path: String, media: &str, body: String) -> Self {
        let media = format!("application/{media}").parse().unwrap();
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, media)]);
        Self {
            method,
            path,
            query: "",
            headers,
            body: body.into(),
        }
    }
}

impl Call {
    pub fn new(name: usize, op: Op) -> Self {
        // Only v2 has the field.
        let view = View {
            is_v2: matches!(op, Op::SetPhase(_)),
            is_metadata: false,
        };
        Self { name, op, view }
    }

    pub fn send(self, group: &str) -> Sent {
        let Self { name, op, view } = self;
        let collection = view.collection(group, Some(namespace(name)));
        let object = format!("{collection}/n{name}");
        let (method, path, media) = match op {
            Op::Get => (Method::GET, object, "json"),
            Op::Put(..) => (Method::PUT, object, "json"),
            Op::Create | Op::Generate => (Method::POST, collection, "json"),
            Op::Delete => (Method::DELETE, object, "json"),
            Op::DeleteAll => (Method::DELETE, collection, "json"),
            Op::SetStatus(_) | Op::SetPhase(_) => {
                (Method::PATCH, object + "/status", "merge-patch+json")
            }
            _ => (Method::PATCH, object, "apply-patch+yaml"),
        };
        let version = if let Op::Put(_, version) = op {
            version.to_string()
        } else {
            String::new()
        };
        let field = if op == Op::Generate {
            "generateName"
        } else {
            "name"
        };
        // Only the reference is a value, so only it counts as replaced when the reply lacks it.
        let value = if op == Op::Refer {
            r#""vault:db""#
        } else {
            "null"
        };
        let body = format!(
            r#"{{"metadata":{{"{field}":"n{name}","resourceVersion":"{version}"}},"{op:?}":{value}}}"#
        );
        let mut sent = Sent::new(method, path, media, body);
        let accept = if view.is_metadata { "metadata" } else { "*/*" };
        sent.headers.insert(header::ACCEPT, accept.parse().unwrap());
        if let Op::DryRun(_) = op {
            sent.query = "dryRun=All";
        }
        sent
    }

    pub fn reply(self, group: &str, code: u16, shown: Stored) -> String {
        let Self { name, op, view } = self;
        let status = |reason: &str, what: &str| {
            format!(
                r#"{{"kind":"Status","apiVersion":"v1","metadata":{{}},"reason":"{reason}","message":"things.{group} \"n{name}\" {what}"}}"#
            )
        };
        match (code, shown.state, op) {
            (400, ..) => status("BadRequest", "was denied by an admission webhook"),
            (403, ..) => status("Forbidden", "is forbidden"),
            (404, ..) => status("NotFound", "not found"),
            (409, Some(state), Op::Create) if !state.is_deleting => {
                status("AlreadyExists", "already exists")
            }
            (409, _, Op::Create) => status("AlreadyExists", "is being deleted"),
            (409, ..) => status("Conflict", "has been modified"),
            (_, None, _) => status("", "is gone"),
            (201, Some(state), Op::DryRun(_)) => view.object(name, 0, state),
            (_, Some(state), _) => view.object(name, shown.version, state) + "\n",
        }
    }
}
