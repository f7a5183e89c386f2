//! The model's requests, replies and objects, as bytes.

use bytes::Bytes;
use http::{HeaderMap, Method, header};

use super::server::{Op, State, Stored};
use crate::api::Version;

pub const COLLECTION: &str = "/apis/test/v1/namespaces/ns/things";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub name: usize,
    pub op: Op,
    pub wants_metadata: bool,
}

pub struct Sent {
    pub method: Method,
    pub path: String,
    pub query: &'static str,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn send(self) -> Sent {
        let object = format!("{COLLECTION}/n{}", self.name);
        let (method, path, media) = match self.op {
            Op::Get => (Method::GET, object, "json"),
            Op::Put(..) => (Method::PUT, object, "json"),
            Op::Create => (Method::POST, COLLECTION.into(), "json"),
            Op::Delete => (Method::DELETE, object, "json"),
            Op::DeleteAll => (Method::DELETE, COLLECTION.into(), "json"),
            Op::SetStatus(_) => (Method::PATCH, object + "/status", "merge-patch+json"),
            _ => (Method::PATCH, object, "apply-patch+yaml"),
        };
        let version = if let Op::Put(_, version) = self.op {
            version.to_string()
        } else {
            String::new()
        };
        let body = format!(
            r#"{{"metadata":{{"name":"n{}","resourceVersion":"{version}"}},"op":"{:?}"}}"#,
            self.name, self.op
        );
        let mut headers = HeaderMap::new();
        headers.insert(
            header::CONTENT_TYPE,
            format!("application/{media}").parse().unwrap(),
        );
        headers.insert(
            header::ACCEPT,
            if self.wants_metadata {
                "metadata"
            } else {
                "*/*"
            }
            .parse()
            .unwrap(),
        );
        let query = if matches!(self.op, Op::DryRun(_)) {
            "dryRun=All"
        } else {
            ""
        };
        Sent {
            method,
            path,
            query,
            headers,
            body: body.into(),
        }
    }

    pub fn reply(self, code: u16, shown: Stored) -> String {
        let status = |reason: &str, what: &str| {
            format!(
                r#"{{"kind":"Status","apiVersion":"v1","metadata":{{}},"reason":"{reason}","message":"things.test \"n{}\" {what}"}}"#,
                self.name
            )
        };
        match (code, shown.state, self.op) {
            (404, ..) => status("NotFound", "not found"),
            (
                409,
                Some(State {
                    is_deleting: false, ..
                }),
                Op::Create,
            ) => status("AlreadyExists", "already exists"),
            (409, _, Op::Create) => status("AlreadyExists", "is being deleted"),
            (409, ..) => status("Conflict", "has been modified"),
            (_, None, _) => status("", "is gone"),
            (201, Some(state), Op::DryRun(_)) => object(self.name, 0, state, self.wants_metadata),
            (_, Some(state), _) => {
                object(self.name, shown.version, state, self.wants_metadata) + "\n"
            }
        }
    }
}

pub fn object(name: usize, version: Version, state: State, is_metadata: bool) -> String {
    let State {
        uid,
        spec,
        items,
        is_defaulted,
        is_labelled,
        is_deleting,
        status,
    } = state;
    let deletion = if is_deleting {
        r#""deletionTimestamp":"now","#
    } else {
        ""
    };
    let metadata = format!(
        r#"{{"name":"n{name}","namespace":"ns","uid":"{uid}","resourceVersion":"{version}",{deletion}"labels":{{"mine":"{is_labelled}"}},"managedFields":[{{"manager":"m","time":"{version}"}}]}}"#
    );
    if is_metadata {
        return format!(
            r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{metadata}}}"#
        );
    }
    format!(
        r#"{{"kind":"Thing","apiVersion":"test/v1","metadata":{metadata},"spec":[{spec},{items},{is_defaulted}],"status":{status}}}"#
    )
}
