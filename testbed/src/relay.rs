//! An HTTPS relay in front of the apiserver that sees, delays or replaces single requests.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use futures_util::stream;
use http::{Request, Response, Version};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::call::Call;
use super::client::{Client, Protocol};
use super::control_plane::ControlPlane;
use super::server::{Body, Outcome, Server, read_call};

type Interceptor = Arc<dyn Fn(Call, Upstream) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// It serves under the control plane's CA and passes tokens on, but not client certificates or
/// upgrades.
pub struct Relay {
    pub server: Server,
    state: Arc<State>,
}

struct State {
    upstream: Upstream,
    seen: Mutex<Vec<(Version, Call)>>,
    interceptor: Mutex<Option<Interceptor>>,
}

/// The way on to the apiserver.
#[derive(Clone)]
pub struct Upstream {
    client: Client,
    holding: watch::Sender<bool>,
}

impl Relay {
    /// Offers `protocols`, in order of preference.
    pub fn start(plane: &ControlPlane, protocols: &[Protocol]) -> Self {
        let client = Client::new(&plane.url(), &plane.ca.cert());
        let state = Arc::new(State {
            upstream: Upstream {
                client,
                holding: watch::Sender::new(false),
            },
            seen: Mutex::default(),
            interceptor: Mutex::default(),
        });
        let shared = state.clone();
        let handle = move |request| shared.clone().handle(request);
        Self {
            server: Server::start(&plane.ca.loopback_cert(), protocols, handle),
            state,
        }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// From now on the proxy's own watches get no event and no end. All else flows.
    pub fn hold_own_watches(&self) {
        self.state.upstream.holding.send_replace(true);
    }

    /// Delivers what was held back, in order.
    pub fn release_own_watches(&self) {
        self.state.upstream.holding.send_replace(false);
    }

    /// Every request so far, as it arrived.
    pub fn seen(&self) -> Vec<(Version, Call)> {
        self.state.seen.lock().clone()
    }

    /// Hands every later request to `handle`, which may call [`Upstream::forward`].
    pub fn intercept<F>(&self, handle: impl Fn(Call, Upstream) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let boxed: Interceptor = Arc::new(move |call, upstream| Box::pin(handle(call, upstream)));
        *self.state.interceptor.lock() = Some(boxed);
    }

    pub fn stop_intercepting(&self) {
        *self.state.interceptor.lock() = None;
    }
}

impl State {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Outcome {
        let version = request.version();
        let call = read_call(request).await?;
        self.seen.lock().push((version, call.clone()));
        let interceptor = self.interceptor.lock().clone();
        match interceptor {
            Some(intercept) => intercept(call, self.upstream.clone()).await,
            None => self.upstream.forward(call).await,
        }
    }
}

impl Upstream {
    /// The way to another apiserver, for a relay that balances each request.
    pub fn towards(&self, apiserver: &Client) -> Self {
        Self {
            client: apiserver.clone(),
            holding: self.holding.clone(),
        }
    }

    pub async fn forward(&self, mut call: Call) -> Outcome {
        for name in ["host", "content-length", "transfer-encoding"] {
            call.headers.remove(name);
        }
        let mut response = self.client.request(&call).await?;
        for name in ["connection", "transfer-encoding"] {
            response.headers_mut().remove(name);
        }
        if !(call.is_own() && call.is_watch()) {
            return Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()));
        }
        Ok(response.map(|body| {
            let frames = stream::unfold(
                (body, self.holding.subscribe()),
                |(mut body, mut holding)| async {
                    let frame = body.frame().await;
                    holding.wait_for(|holding| !holding).await.ok()?;
                    Some((frame?.map_err(Into::into), (body, holding)))
                },
            );
            StreamBody::new(frames).boxed_unsync()
        }))
    }
}

/// Passes an uncompressed JSON reply, or each event of a JSON watch, through `edit`. A reply in
/// any other encoding stays as it is.
pub fn edit_json(
    mut response: Response<Body>,
    edit: impl Fn(&str) -> String + Send + Sync + 'static,
) -> Response<Body> {
    let content_type = response.headers().get("content-type");
    if !content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json")) {
        return response;
    }
    response.headers_mut().remove("content-length");
    response.map(|body| {
        let start = (body, BytesMut::new(), edit);
        let lines = stream::try_unfold(start, |(mut body, mut unread, edit)| async move {
            // The apiserver ends each document and each event with a newline.
            loop {
                if let Some(end) = memchr::memchr(b'\n', &unread) {
                    let line = unread.split_to(end + 1);
                    let edited = edit(str::from_utf8(&line[..end])?) + "\n";
                    let frame = Frame::data(Bytes::from(edited));
                    return anyhow::Ok(Some((frame, (body, unread, edit))));
                }
                let Some(frame) = body.frame().await else {
                    anyhow::ensure!(unread.is_empty(), "the reply ended within a line");
                    return Ok(None);
                };
                unread.extend(frame?.into_data().unwrap_or_default());
            }
        });
        StreamBody::new(lines).boxed_unsync()
    })
}
