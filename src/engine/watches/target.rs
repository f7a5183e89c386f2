//! What a watch asks the apiserver for.

use crate::{
    api::{
        ResourceVersion,
        media::{Encoding, JSON},
        object::{ExpectedForm, Shape},
    },
    engine::types::{Coverage, RequestedForm, ResourceKey, Scope},
};

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";

/// A GET to send.
pub struct Get {
    /// The path and the query.
    pub target: String,
    pub accept: &'static str,
}

/// The objects that one watch is for.
#[derive(Clone)]
pub struct WatchTarget {
    pub resource: ResourceKey,
    pub scope: Scope,
    pub form: RequestedForm,
    /// The kind has a status subresource, as discovery last said.
    pub has_status: bool,
}

impl WatchTarget {
    /// The path of its API group and version.
    pub fn api_path(&self) -> String {
        match self.resource.resource().group {
            "" => format!("/api/{}", self.form.version),
            group => format!("/apis/{group}/{}", self.form.version),
        }
    }

    /// The discovery of its API group and version.
    pub fn discovery(&self) -> Get {
        Get {
            target: self.api_path(),
            accept: JSON,
        }
    }

    /// A page of metadata. `token` is from the page before.
    pub fn list(&self, limit: usize, token: Option<&str>) -> Get {
        let mut query = format!("limit={limit}");
        if let Some(token) = token {
            query += &format!("&continue={}", escape(token));
        }
        Get {
            target: self.collection(&query),
            accept: METADATA_LIST,
        }
    }

    /// The watch itself. Whole objects are asked for only where a changing status makes them useful.
    pub fn watch(&self, from: ResourceVersion, seconds: u64) -> Get {
        let accept = match self.form.encoding {
            _ if !self.has_status => METADATA,
            Encoding::Protobuf => PROTOBUF_OR_JSON,
            _ => JSON,
        };
        let query = format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}"
        );
        Get {
            target: self.collection(&query),
            accept,
        }
    }

    /// What the objects in its replies are read as.
    pub fn expected_form(&self) -> ExpectedForm {
        ExpectedForm::new(&self.form.version, "")
    }

    /// What the watch delivers, once the apiserver has chosen its `encoding`.
    pub fn coverage(&self, encoding: Encoding) -> Coverage {
        Coverage {
            resource: self.resource.clone(),
            scope: self.scope.clone(),
            form: self
                .has_status
                .then(|| self.expected_form().form(encoding, Shape::Full)),
        }
    }

    /// Whether it is for every object that `other` is for, in whatever form.
    pub fn includes(&self, other: &Self) -> bool {
        self.resource == other.resource && self.scope.includes(&other.scope)
    }

    fn collection(&self, query: &str) -> String {
        let mut target = self.api_path();
        if let Some(namespace) = &self.scope.namespace {
            target += &format!("/namespaces/{}", escape(namespace));
        }
        target += &format!("/{}?{query}", self.resource.resource().plural);
        if let Some(name) = &self.scope.name {
            // A field selector has escapes of its own.
            let name = name
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            target += &format!("&fieldSelector=metadata.name%3D{}", escape(&name));
        } else if let Some(fields) = &self.scope.fields {
            target += &format!("&fieldSelector={}", escape(&fields.text));
        }
        target
    }
}

fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
