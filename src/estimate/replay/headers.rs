//! The HTTP headers of replayed requests and replies. An audit log does not have the real ones.

use std::rc::Rc;

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::api::media;

/// Selects the headers of a request or a reply.
#[derive(Clone, Copy)]
pub enum HeaderSet {
    Json,
    Patch,
    Protobuf,
    /// A reply that may be cached for ever.
    Immutable,
    /// A request that can get a 304.
    Conditional,
}

/// Every [`HeaderSet`], built once. A clone is cheap, and can be used while the replay is mutated.
#[derive(Clone)]
pub struct HeaderSets(Rc<HeaderMaps>);

struct HeaderMaps {
    json: HeaderMap,
    patch: HeaderMap,
    protobuf: HeaderMap,
    immutable: HeaderMap,
    conditional: HeaderMap,
}

impl HeaderSets {
    /// Builds the headers.
    pub fn new() -> Self {
        Self(Rc::new(HeaderMaps {
            json: single(header::CONTENT_TYPE, media::JSON),
            // The log does not give the type of a patch. The engine treats an apply like most types.
            patch: single(header::CONTENT_TYPE, "application/apply-patch+yaml"),
            protobuf: single(header::CONTENT_TYPE, "application/vnd.kubernetes.protobuf"),
            immutable: single(header::CACHE_CONTROL, "immutable"),
            conditional: single(header::IF_NONE_MATCH, "\"\""),
        }))
    }

    /// Returns one set of headers.
    pub fn get(&self, set: HeaderSet) -> &HeaderMap {
        match set {
            HeaderSet::Json => &self.0.json,
            HeaderSet::Patch => &self.0.patch,
            HeaderSet::Protobuf => &self.0.protobuf,
            HeaderSet::Immutable => &self.0.immutable,
            HeaderSet::Conditional => &self.0.conditional,
        }
    }
}

fn single(name: HeaderName, value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
}
