//! Plain requests to the apiserver, with the user's credentials.

use std::time::Duration;

use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    api::media,
    listener::BoxError,
    terminal::printable,
    upstream::{Cluster, Expected, Payload, ReplyBody, Sender, USER_AGENT, Upstream},
};

const TIMEOUT: Duration = Duration::from_secs(45);
const LARGEST_REPLY: usize = 64 << 20;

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

impl Api {
    pub async fn new(cluster: &Cluster) -> Result<Self, BoxError> {
        Ok(Self {
            upstream: Upstream::new(cluster, TIMEOUT).await?,
            namespace: cluster.default_namespace().into(),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, target: &str) -> Result<T, BoxError> {
        let request = Request::get(target).header(header::ACCEPT, media::JSON);
        let exchange = async { read(self.send(request.body(Vec::new())?).await?).await };
        let body = timeout(TIMEOUT, exchange).await;
        let body =
            body.map_err(|_| format!("the apiserver gave no reply within {TIMEOUT:?}"))??;
        serde_json::from_slice(&body).map_err(|_| "the apiserver's reply is unreadable".into())
    }

    /// An error unless it succeeds, or switches protocols.
    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<ReplyBody>, BoxError> {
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

async fn read(reply: Response<ReplyBody>) -> Result<bytes::Bytes, BoxError> {
    let body = Limited::new(reply.into_body(), LARGEST_REPLY);
    Ok(body.collect().await?.to_bytes())
}
