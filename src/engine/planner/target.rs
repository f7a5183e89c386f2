//! What a watch asks the apiserver for.

use crate::{
    api::{
        ResourceVersion,
        media::{Encoding, JSON},
        object::{Origin, Shape},
    },
    engine::{
        coverage::{Coverage, Flavor, Scope},
        key::ResourceKey,
    },
};

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";

/// A path with its query, and the `Accept` header.
type Request = (String, &'static str);

#[derive(Clone)]
pub struct Target {
    pub resource: ResourceKey,
    pub scope: Scope,
    pub flavor: Flavor,
    /// The kind has a status subresource, as discovery last said.
    pub has_status: bool,
}

impl Target {
    pub fn discovery(&self) -> Request {
        let path = match self.resource.resource().group {
            "" => format!("/api/{}", self.flavor.version),
            group => format!("/apis/{group}/{}", self.flavor.version),
        };
        (path, JSON)
    }

    /// `page` is the token from the page before.
    pub fn list(&self, limit: usize, page: Option<&str>) -> Request {
        let page = page.map(|token| format!("&continue={}", escape(token)));
        (
            self.collection(&format!("limit={limit}{}", page.unwrap_or_default())),
            METADATA_LIST,
        )
    }

    /// Whole objects are asked for only where a busy status makes them useful.
    pub fn watch(&self, from: ResourceVersion, seconds: u64) -> Request {
        let accept = match self.flavor.encoding {
            _ if !self.has_status => METADATA,
            Encoding::Protobuf => PROTOBUF_OR_JSON,
            _ => JSON,
        };
        let query = format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}"
        );
        (self.collection(&query), accept)
    }

    pub fn origin(&self) -> Origin {
        Origin::new(&self.flavor.version, "")
    }

    pub fn coverage(&self, encoding: Encoding) -> Coverage {
        Coverage {
            resource: self.resource.clone(),
            scope: self.scope.clone(),
            form: self
                .has_status
                .then(|| self.origin().form(encoding, Shape::Full)),
        }
    }

    fn collection(&self, parameters: &str) -> String {
        let mut target = self.discovery().0;
        if let Some(namespace) = &self.scope.namespace {
            target += &format!("/namespaces/{}", escape(namespace));
        }
        target += &format!("/{}?{parameters}", self.resource.resource().plural);
        if let Some(name) = &self.scope.name {
            let name = name
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            target += &format!("&fieldSelector=metadata.name%3D{}", escape(&name));
        }
        target
    }
}

fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
