//! A request that can be sent again and again, and its reply.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// The path and the query, sent as they are.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn new(method: Method, target: &str) -> Self {
        Self {
            method,
            target: target.into(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }

    pub fn get(target: &str) -> Self {
        Self::new(Method::GET, target)
    }

    pub fn delete(target: &str) -> Self {
        Self::new(Method::DELETE, target)
    }

    pub fn post(target: &str, object: &Value) -> Self {
        Self::new(Method::POST, target).body("application/json", object.to_string())
    }

    pub fn put(target: &str, object: &Value) -> Self {
        Self::new(Method::PUT, target).body("application/json", object.to_string())
    }

    /// A forced server-side apply by the field manager `operator`.
    pub fn apply(target: &str, object: &Value) -> Self {
        Self::apply_as("operator", target, object)
    }

    pub fn apply_as(manager: &str, target: &str, object: &Value) -> Self {
        Self::patch("apply-patch+yaml", target, object)
            .query(&format!("fieldManager={manager}&force=true"))
    }

    pub fn merge_patch(target: &str, patch: &Value) -> Self {
        Self::patch("merge-patch+json", target, patch)
    }

    pub fn strategic_patch(target: &str, patch: &Value) -> Self {
        Self::patch("strategic-merge-patch+json", target, patch)
    }

    pub fn json_patch(target: &str, patch: &Value) -> Self {
        Self::patch("json-patch+json", target, patch)
    }

    fn patch(subtype: &str, target: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, target).body(&format!("application/{subtype}"), patch.to_string())
    }

    /// Appends parameters, already escaped, to the query.
    pub fn query(mut self, parameters: &str) -> Self {
        self.target
            .push(if self.target.contains('?') { '&' } else { '?' });
        self.target.push_str(parameters);
        self
    }

    /// Adds a header, beside any of the same name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers
            .append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub fn body(mut self, content_type: &str, body: impl Into<Bytes>) -> Self {
        self.headers
            .insert("content-type", content_type.parse().unwrap());
        self.body = body.into();
        self
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn is_watch(&self) -> bool {
        let mut parameters = self.target.split(['?', '&']).skip(1);
        parameters.any(|pair| pair == "watch=true" || pair == "watch=1")
    }

    /// Whether kube-hush sent this for itself.
    pub fn is_own(&self) -> bool {
        let agent = self.headers.get("user-agent");
        agent.is_some_and(|agent| agent.as_bytes().starts_with(b"kube-hush/"))
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// Whether kube-hush says that it answered by itself.
    pub fn is_local(&self) -> bool {
        self.header("x-kube-hush") == Some("local")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error} in a {} reply: {}", self.status, self.text()),
        }
    }

    /// The JSON body of a reply that must be a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.status.is_success(), "{}: {}", self.status, self.text());
        self.json()
    }

    #[track_caller]
    pub fn resource_version(&self) -> String {
        self.ok()["metadata"]["resourceVersion"]
            .as_str()
            .expect("a resourceVersion")
            .into()
    }

    /// Asserts that the apiserver gave this reply.
    #[track_caller]
    pub fn forwarded(self) -> Self {
        assert!(
            !self.is_local(),
            "answered locally: {} {}",
            self.status,
            self.text()
        );
        assert!(
            self.headers.contains_key("audit-id"),
            "not from the apiserver: {self:?}"
        );
        self
    }

    /// Asserts that kube-hush gave this reply.
    #[track_caller]
    pub fn local(self) -> Self {
        assert!(
            self.is_local(),
            "forwarded: {} {}",
            self.status,
            self.text()
        );
        assert!(
            !self.headers.contains_key("audit-id"),
            "a local answer has an Audit-Id"
        );
        self
    }
}
