//! What a request's method, path and query ask of the apiserver.
//!
//! A resource's path has one of two prefixes, and then a few optional parts:
//!
//! ```text
//! /api/VERSION         [/watch] [/namespaces/NAMESPACE] /PLURAL [/NAME [/SUBRESOURCE [/…]]]
//! /apis/GROUP/VERSION
//! ```
//!
//! Any other path, such as `/version` or `/apis/apps/v1`, names no resource.
//!
//! Parsing never fails and allocates nothing for the path. However a path is spelled, it must give
//! the object that the apiserver would act on. Otherwise a write could pass unnoticed.
//!
//! Start with [`Route::parse`]. `verb.rs` has the verbs, and `query.rs` reads the query string.

mod query;
mod verb;

use std::borrow::Cow;

use http::Method;
pub use query::Query;
pub use verb::Verb;

use super::resource::Resource;

/// How many segments of a path are kept. That is more than it takes to reach the subresource.
const MAX_SEGMENTS: usize = 10;

/// What a request is for. The parts that the request lacks are empty.
#[derive(Clone, Copy, Debug)]
pub struct Route<'a> {
    pub verb: Verb,
    pub resource: Resource<'a>,
    /// The API version without its group, such as `v1`.
    pub version: &'a str,
    /// Empty for a cluster-scoped object, which a Namespace itself is, and for all namespaces.
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
    pub query: Query<'a>,
}

/// Undoes a path's percent-encoding. The apiserver routes on the decoded path, so an escaped name
/// means the same object.
pub fn decode_path(path: &str) -> Cow<'_, str> {
    if !path.contains('%') {
        return Cow::Borrowed(path);
    }
    percent_encoding::percent_decode_str(path).decode_utf8_lossy()
}

impl<'a> Route<'a> {
    /// Reads a request. The path must come from [`decode_path`], and the query must be raw.
    pub fn parse(method: &Method, decoded_path: &'a str, query: &'a str) -> Self {
        let query = Query(query);
        let mut buffer = [""; MAX_SEGMENTS];
        let (group, version, rest) = match split_path(decoded_path, &mut buffer) {
            ["api", version, rest @ ..] if !rest.is_empty() => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => (*group, *version, rest),
            _ => return Self::without_resource(method, query),
        };
        // This prefix is the deprecated way to ask for a watch.
        let has_watch_prefix = matches!(rest, ["watch", _, ..]);
        let rest = if has_watch_prefix { &rest[1..] } else { rest };
        let (namespace, rest) = match rest {
            // These are subresources of a Namespace, and not resources inside it.
            ["namespaces", _, "status" | "finalize", ..] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let segment = |index: usize| rest.get(index).copied().unwrap_or_default();
        let plural = segment(0);
        let name = segment(1);
        let subresource = segment(2);

        let verb = match *method {
            Method::GET | Method::HEAD if has_watch_prefix => Verb::Watch,
            // With a name in the path, the apiserver ignores `?watch`.
            Method::GET | Method::HEAD if !name.is_empty() => Verb::Get,
            Method::GET | Method::HEAD if query.is_set("watch") => Verb::Watch,
            Method::GET | Method::HEAD => Verb::List,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if name.is_empty() => Verb::DeleteCollection,
            Method::DELETE => Verb::Delete,
            _ => Verb::Other,
        };
        Self {
            verb,
            resource: Resource { group, plural },
            version,
            namespace,
            name,
            subresource,
            query,
        }
    }

    fn without_resource(method: &Method, query: Query<'a>) -> Self {
        let verb = match *method {
            Method::GET => Verb::Get,
            Method::HEAD => Verb::Head,
            Method::POST => Verb::Post,
            Method::PUT => Verb::Put,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ => Verb::Other,
        };
        Self {
            verb,
            resource: Resource {
                group: "",
                plural: "",
            },
            version: "",
            namespace: "",
            name: "",
            subresource: "",
            query,
        }
    }

    /// Whether the path names a resource, unlike discovery, `/version` or `/healthz`.
    pub fn is_resource(&self) -> bool {
        !self.resource.plural.is_empty()
    }

    /// Whether the subresource leads to a container or a server, and not to a stored object.
    pub fn is_stream(&self) -> bool {
        matches!(
            self.subresource,
            "attach" | "exec" | "log" | "portforward" | "proxy"
        )
    }

    /// Whether the request has no subresource, or is on `/status` or `/scale`. Any other
    /// subresource can mean anything, and can reply with a stream.
    pub fn is_on_object_status_or_scale(&self) -> bool {
        matches!(self.subresource, "" | "status" | "scale")
    }
}

/// Splits a path into `buffer`, and returns the segments that fit.
///
/// Empty segments are dropped, and `.` and `..` are resolved, as a gateway in front of the
/// apiserver might do.
fn split_path<'a, 'b>(path: &'a str, buffer: &'b mut [&'a str]) -> &'b [&'a str] {
    let mut depth: usize = 0;
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => depth = depth.saturating_sub(1),
            _ => {
                if let Some(slot) = buffer.get_mut(depth) {
                    *slot = segment;
                }
                // A segment that does not fit still counts, since a later `..` removes it.
                depth += 1;
            }
        }
    }
    &buffer[..depth.min(buffer.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(request: &str) -> String {
        let (method, target) = request.split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = decode_path(path);
        let r = Route::parse(&method.parse().unwrap(), &path, query);
        format!(
            "{} {}|{}|{}|{}",
            r.verb.as_str(),
            r.resource,
            r.namespace,
            r.name,
            r.subresource
        )
    }

    #[test]
    fn routes_are_read_as_the_apiserver_reads_them() {
        for (request, expected) in [
            ("GET /version", "get |||"),
            ("POST /apis/apps/v1", "post |||"),
            ("GET /api/v1/pods", "list pods|||"),
            ("GET /api/v1/pods?&watch", "watch pods|||"),
            ("GET /api/v1/pods?watch=False", "list pods|||"),
            ("GET /api/v1/pods?w%61tch=1", "watch pods|||"),
            ("GET /api/v1/watch/namespaces/a/pods/b", "watch pods|a|b|"),
            ("GET /api/v1/namespaces/a/pods/b?watch=1", "get pods|a|b|"),
            ("PATCH /api/v1/namespaces/a?", "patch namespaces||a|"),
            (
                "PUT /api/v1/namespaces/a/finalize",
                "update namespaces||a|finalize",
            ),
            (
                "PUT /apis/apps/v1/namespaces/a/deployments/b/scale",
                "update deployments.apps|a|b|scale",
            ),
            (
                "DELETE /api/v1/namespaces/a/pods/",
                "deletecollection pods|a||",
            ),
            (
                "DELETE /api/v1//namespaces/a/x/../pods/%62/",
                "delete pods|a|b|",
            ),
            (
                "POST /api/v1/namespaces/a/pods/b/proxy/1/2/3/4/5/6",
                "create pods|a|b|proxy",
            ),
        ] {
            assert_eq!(parsed(request), expected, "{request}");
        }
    }
}
