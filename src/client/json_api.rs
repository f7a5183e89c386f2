//! The requests on one collection, with its objects as plain JSON.

use http::{HeaderValue, Request, header};
use kube::{
    Client, Resource,
    api::{
        ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, ObjectList, Patch,
        PatchParams, PostParams,
    },
    client::Body,
};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::error::ApiError;

const PAGE_SIZE: u32 = 250;

/// Like [`kube::Api`], but it keeps every field of an object, and the warnings of a dry run.
///
/// Each object that it returns is a JSON object.
pub struct JsonApi {
    client: Client,
    requests: kube::core::Request,
}

/// The reply to a dry run that the apiserver accepted.
pub struct DryRun {
    /// The object as it would have been stored.
    pub object: Value,
    /// The text of each `Warning` header.
    pub warnings: Vec<String>,
}

type JsonObject = Map<String, Value>;

impl JsonApi {
    /// The objects of the kind `K` in `namespace`, or in the whole cluster if that is `None`.
    pub fn of<K: Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>) -> Self {
        Self::of_resource(client, &ApiResource::erase::<K>(&()), namespace)
    }

    /// The same as [`Self::of`], for a kind that is known only at run time.
    pub fn of_resource(client: &Client, resource: &ApiResource, namespace: Option<&str>) -> Self {
        Self {
            client: client.clone(),
            requests: kube::core::Request::new(DynamicObject::url_path(resource, namespace)),
        }
    }

    /// Reads the object `name`.
    pub async fn get(&self, name: &str) -> Result<Value, ApiError> {
        let request = self.requests.get(name, &GetParams::default())?;
        self.request_object(request).await
    }

    /// Reads all the objects.
    pub async fn list(&self) -> Result<Vec<Value>, ApiError> {
        let mut objects = Vec::new();
        self.visit(ListParams::default(), |object| objects.push(object))
            .await?;
        Ok(objects)
    }

    /// Calls `visit` with each object that `params` selects. It reads a page at a time, so that a
    /// large cluster takes little memory.
    pub async fn visit(
        &self,
        params: ListParams,
        mut visit: impl FnMut(Value),
    ) -> Result<(), ApiError> {
        let mut params = params.limit(PAGE_SIZE);
        loop {
            let request = self.requests.list(&params)?;
            let page: ObjectList<JsonObject> = self.client.request(request).await?;
            for object in page.items {
                visit(Value::Object(object));
            }
            match page.metadata.continue_ {
                Some(token) if !token.is_empty() => params.continue_token = Some(token),
                _ => return Ok(()),
            }
        }
    }

    /// Asks what the apiserver would store if `object` were created.
    pub async fn dry_run_create(&self, object: &Value) -> Result<DryRun, ApiError> {
        let params = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let request = self.requests.create(&params, object.to_string().into())?;
        // `Client::request` would drop the headers, which hold the warnings.
        let reply = self.client.send(request.map(Body::from)).await?;
        let warnings = reply.headers().get_all(header::WARNING);
        let warnings = warnings.iter().map(warning_text).collect();
        let body = reply.into_body().collect_bytes().await?;
        let object = serde_json::from_slice(&body).map_err(|_| ApiError::Unreadable)?;
        Ok(DryRun {
            object: Value::Object(object),
            warnings,
        })
    }

    /// Replaces the object `name` as the field manager `manager`, and returns what was stored.
    pub async fn replace(
        &self,
        name: &str,
        manager: &str,
        object: &Value,
    ) -> Result<Value, ApiError> {
        self.put(name, manager, object, false).await
    }

    /// Asks what [`Self::replace`] would store.
    pub async fn dry_run_replace(
        &self,
        name: &str,
        manager: &str,
        object: &Value,
    ) -> Result<Value, ApiError> {
        self.put(name, manager, object, true).await
    }

    async fn put(
        &self,
        name: &str,
        manager: &str,
        object: &Value,
        dry_run: bool,
    ) -> Result<Value, ApiError> {
        let params = PostParams {
            dry_run,
            field_manager: Some(manager.to_owned()),
        };
        let body = object.to_string().into();
        let request = self.requests.replace(name, &params, body)?;
        self.request_object(request).await
    }

    /// Sends a strategic merge patch as the field manager `manager`, and returns what was stored.
    pub async fn patch(&self, name: &str, manager: &str, patch: &Value) -> Result<Value, ApiError> {
        let params = PatchParams {
            field_manager: Some(manager.to_owned()),
            ..PatchParams::default()
        };
        let patch = Patch::Strategic(patch);
        let request = self.requests.patch(name, &params, &patch)?;
        self.request_object(request).await
    }

    /// Deletes the object `name`.
    pub async fn delete(&self, name: &str, params: &DeleteParams) -> Result<(), ApiError> {
        let request = self.requests.delete(name, params)?;
        self.client.request::<IgnoredAny>(request).await?;
        Ok(())
    }

    async fn request_object(&self, request: Request<Vec<u8>>) -> Result<Value, ApiError> {
        Ok(Value::Object(self.client.request(request).await?))
    }
}

/// The text of a header such as `299 - "text"`. A header of another form is returned whole.
fn warning_text(header: &HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    if let Some(quote) = header.find('"')
        && let Ok(text) = serde_json::from_str(&header[quote..])
    {
        return text;
    }
    header.into_owned()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::Response;
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_list_follows_its_pages_and_keeps_unknown_fields() {
        let apiserver = tower::service_fn(async |request: Request<Body>| {
            let query = request.uri().query().unwrap();
            assert!(query.contains("limit=250"), "{query}");
            let page = if query.contains("continue=next") {
                json!({"metadata": {"continue": ""}, "items": [{"metadata": {"new": 2}}]})
            } else {
                json!({"metadata": {"continue": "next"}, "items": [{"spec": {"new": 1}}]})
            };
            Ok::<_, Infallible>(Response::new(Body::from(page.to_string().into_bytes())))
        });
        let pods = JsonApi::of::<Pod>(&Client::new(apiserver, "default"), None);
        assert_eq!(
            pods.list().await.unwrap(),
            [json!({"spec": {"new": 1}}), json!({"metadata": {"new": 2}})]
        );
    }

    #[test]
    fn a_warning_loses_its_code_and_quotes() {
        let text = |header| warning_text(&HeaderValue::from_static(header));
        assert_eq!(text(r#"299 - "a \"b\"""#), r#"a "b""#);
        assert_eq!(text("no quotes"), "no quotes");
    }
}
