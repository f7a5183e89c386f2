//! Plain requests to the apiserver, for the commands and the webhook.

use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;
use tokio::time::timeout;
use tower::BoxError;

use crate::{
    api::media,
    terminal::printable,
    upstream::{Cluster, Expected, Payload, ReplyBody, Sender, USER_AGENT, Upstream},
};

const TIMEOUT: Duration = Duration::from_secs(45);
const LARGEST_REPLY: usize = 64 << 20;
const PAGE: usize = 250;

pub struct Api {
    upstream: Upstream,
    /// That of the kubeconfig's context.
    pub namespace: String,
}

/// The apiserver's own words.
#[derive(Debug, thiserror::Error)]
#[error("{}", printable(message))]
pub struct Refused {
    pub code: StatusCode,
    pub message: String,
}

pub struct Answer {
    pub object: Value,
    pub warnings: Vec<String>,
}

impl Refused {
    pub fn code_of(error: &BoxError) -> Option<StatusCode> {
        Some(error.downcast_ref::<Self>()?.code)
    }
}

impl Api {
    pub async fn new(cluster: &Cluster) -> Result<Self, BoxError> {
        Ok(Self {
            upstream: Upstream::new(cluster, TIMEOUT).await?,
            namespace: cluster.default_namespace().into(),
        })
    }

    pub async fn get(&self, target: &str) -> Result<Value, BoxError> {
        Ok(self
            .call(Request::get(target).body(Vec::new())?)
            .await?
            .object)
    }

    /// A PATCH is a strategic merge.
    pub async fn write(
        &self,
        method: Method,
        target: &str,
        body: &Value,
    ) -> Result<Answer, BoxError> {
        self.call(Self::request(method, target, body)?).await
    }

    pub fn request(method: Method, target: &str, body: &Value) -> http::Result<Request<Vec<u8>>> {
        let media = match method {
            Method::PATCH => "application/strategic-merge-patch+json",
            _ => media::JSON,
        };
        let request = Request::builder().method(method).uri(target);
        request
            .header(header::CONTENT_TYPE, media)
            .body(body.to_string().into())
    }

    /// A page at a time, so that a large cluster takes little memory. `fields` is a selector.
    pub async fn each_item(
        &self,
        path: &str,
        fields: &str,
        mut visit: impl FnMut(Value),
    ) -> Result<(), BoxError> {
        let mut token = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(format!("limit={PAGE}"))
                .append_pair("fieldSelector", fields)
                .append_pair("continue", &token)
                .finish();
            let mut page = self.get(&format!("{path}?{query}")).await?;
            if let Value::Array(items) = page["items"].take() {
                items.into_iter().for_each(&mut visit);
            }
            token = page["metadata"]["continue"]
                .as_str()
                .unwrap_or_default()
                .into();
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>, BoxError> {
        let mut items = Vec::new();
        self.each_item(path, "", |item| items.push(item)).await?;
        Ok(items)
    }

    /// The reply is always a JSON object.
    pub async fn call(&self, mut request: Request<Vec<u8>>) -> Result<Answer, BoxError> {
        request
            .headers_mut()
            .insert(header::ACCEPT, media::JSON.parse()?);
        let exchange = async {
            let reply = self.send(request).await?;
            let warnings = reply
                .headers()
                .get_all(header::WARNING)
                .iter()
                .map(warning)
                .collect();
            let object = serde_json::from_slice(&read(reply).await?)
                .ok()
                .filter(Value::is_object);
            let object = object.ok_or("the apiserver's reply is unreadable")?;
            Ok(Answer { object, warnings })
        };
        let answer = timeout(TIMEOUT, exchange).await;
        answer.map_err(|_| format!("the apiserver gave no reply within {TIMEOUT:?}"))?
    }

    /// An error unless it succeeds, or switches protocols.
    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<ReplyBody>, BoxError> {
        self.upstream.credentials().refresh().await;
        let (mut head, body) = request.into_parts();
        head.headers.insert(header::USER_AGENT, USER_AGENT.parse()?);
        let payload = Payload::new(body.into(), None);
        let reply = self
            .upstream
            .forward(&head, payload, Sender::Proxy, Expected::Bulk);
        let reply = reply.await?;
        let code = reply.status();
        if code.is_success() || code == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(reply);
        }
        let status: Value = serde_json::from_slice(&read(reply).await?).unwrap_or_default();
        let message = status["message"].as_str().filter(|it| !it.is_empty());
        let message = message.map_or_else(|| format!("the apiserver answered {code}"), Into::into);
        Err(Refused { code, message }.into())
    }
}

/// Without the code and the quotes around it.
fn warning(header: &http::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header
        .find('"')
        .and_then(|at| serde_json::from_str(&header[at..]).ok());
    quoted.unwrap_or_else(|| header.into())
}

async fn read(reply: Response<ReplyBody>) -> Result<bytes::Bytes, BoxError> {
    let body = Limited::new(reply.into_body(), LARGEST_REPLY);
    Ok(body.collect().await?.to_bytes())
}
