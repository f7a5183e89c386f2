//! A proxy with a full store, and many large requests that are all open at once.

use std::sync::Arc;

use futures_util::future::join_all;
use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::json;
use tokio::sync::watch;

use super::call::Call;
use super::client::{Client, Protocol, Stream};
use super::fixture::Fixture;
use super::proxy::{Proxy, ProxyBuilder};
use super::server::{Outcome, Server, read_call, respond};
use super::wait::{eventually, within};

/// More than all of a release build takes with an empty store.
const PROGRAM: usize = 16 << 20;
pub const REQUESTS: usize = 200;
/// Of each body, list item and watch event.
const LENGTH: usize = 1_000_000;
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const STALLED: &str = "/stalled-";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Write,
    List,
    Watch,
    Read,
}

pub const KINDS: [Kind; 4] = [Kind::Write, Kind::List, Kind::Watch, Kind::Read];

/// Stands before the apiserver, and has a connection window of only 1 MiB. It leaves the writes of
/// [`Gateway::write`] unread until it is opened, and then echoes them.
pub struct Gateway {
    pub server: Server,
    state: Arc<State>,
}

struct State {
    apiserver: Client,
    is_open: watch::Sender<bool>,
    waiting: watch::Sender<usize>,
}

impl Gateway {
    pub fn start(t: &Fixture) -> Self {
        let state = Arc::new(State {
            apiserver: Client::new(&t.plane.url(), &t.plane.ca.cert()),
            is_open: watch::Sender::new(false),
            waiting: watch::Sender::new(0),
        });
        let shared = state.clone();
        let handle = move |request| shared.clone().handle(request);
        let server = Server::start(&t.plane.ca.loopback_cert(), &[Protocol::Http2], handle);
        Self { server, state }
    }

    pub fn write(t: &Fixture, number: usize) -> Call {
        let path = format!("{}{STALLED}{number}", t.collection("v1", "secrets"));
        let body = format!(r#"{{"data":{{"key":"{}"}}}}"#, "x".repeat(LENGTH));
        Call::put(&path, &json!({})).body("application/json", body)
    }

    pub async fn wait_for(&self, writes: usize) {
        eventually("the writes to reach the gateway", async || {
            *self.state.waiting.borrow() == writes
        })
        .await;
    }

    pub fn set_open(&self, is_open: bool) {
        self.state.is_open.send_replace(is_open);
    }
}

impl State {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Outcome {
        if request.uri().path().contains(STALLED) {
            self.waiting.send_modify(|count| *count += 1);
            self.is_open.subscribe().wait_for(|open| *open).await?;
            self.waiting.send_modify(|count| *count -= 1);
            let call = read_call(request).await?;
            return Ok(respond(200, "application/json", call.body));
        }
        let mut call = read_call(request).await?;
        call.headers.remove("content-length");
        let mut reply = self.apiserver.request(&call).await?;
        reply.headers_mut().remove("transfer-encoding");
        Ok(reply.map(|body| body.map_err(Into::into).boxed_unsync()))
    }
}

pub struct Crowd {
    pub proxy: Proxy,
    gateway: Gateway,
    /// A no-op on the object that the crowd reads.
    touch: Call,
    t: Fixture,
}

impl Crowd {
    /// `started` gets the proxy before it has any traffic.
    pub async fn gather(flags: &[&str], started: impl FnOnce(&Proxy)) -> Self {
        let t = Fixture::new().await;
        let gateway = Gateway::start(&t);
        // The apiserver's flow control turns none of this user's requests away.
        let upstream = t.plane.kubeconfig(&t.plane.admin_user());
        // On a loaded machine, so many handshakes at once can outlast the default.
        let builder = ProxyBuilder::new(&upstream.with_server(&gateway.server.url())).flags(&[
            "--header-timeout",
            "5m",
            "--link-timeout",
            "5m",
        ]);
        let proxy = builder.flags(flags).start().await;
        started(&proxy);
        let crowd = Self {
            touch: create(&t, "secrets", "large").await,
            proxy,
            gateway,
            t,
        };
        for name in 0.. {
            if crowd.is_store_full().await {
                break;
            }
            // Of another resource than the crowd's, whose proofs may be dropped.
            let touch = create(&crowd.t, "configmaps", &name.to_string()).await;
            crowd.proxy.until_local(&touch).await;
        }
        crowd
    }

    /// The proxy's peak. A debug build's own pages count only up to [`PROGRAM`].
    pub fn peak(&self) -> usize {
        let (peak, program) = (self.proxy.peak_memory(), self.proxy.memory("RssFile"));
        println!(
            "the peak is {} KiB, with {} KiB of program",
            peak / 1024,
            program / 1024
        );
        peak - program.saturating_sub(PROGRAM)
    }

    /// Whether it is within two objects of the default `--max-memory`.
    async fn is_store_full(&self) -> bool {
        let bytes = self
            .proxy
            .metrics()
            .await
            .count("kube_hush_ledger_bytes", &[]);
        bytes + 2 * LENGTH > 32 << 20
    }

    /// Opens [`REQUESTS`] requests, of each of `kinds` in turn, and reads no reply until all have
    /// begun. Then it reads one after the other, so each has to finish while the rest are stalled.
    pub async fn press(&self, protocol: Protocol, kinds: &[Kind]) {
        let (t, secrets) = (&self.t, self.t.collection("v1", "secrets"));
        // Replies are examined only while their object is tracked.
        self.proxy.until_local(&self.touch).await;

        let client = self.proxy.client.with_protocol(protocol).reading_slowly();
        let kinds: Vec<_> = kinds.iter().copied().cycle().take(REQUESTS).collect();
        let call = |(number, kind): (usize, &Kind)| match kind {
            Kind::Write => Gateway::write(t, number),
            Kind::List => Call::get(&secrets),
            Kind::Watch => Call::get(&secrets).query("watch=true"),
            Kind::Read => Call::get(self.touch.path()),
        };
        let mut calls: Vec<_> = kinds.iter().enumerate().map(call).collect();
        // Most ask for protobuf, which takes everyone less time and as much memory.
        for (_, call) in calls.iter_mut().enumerate().filter(|(at, _)| at % 5 > 0) {
            call.headers.insert("accept", PROTOBUF.parse().unwrap());
        }
        self.gateway.set_open(false);
        let (mut replies, ()) = tokio::join!(
            join_all(calls.iter().map(|call| client.stream(call))),
            async {
                let writes = kinds.iter().filter(|kind| **kind == Kind::Write);
                self.gateway.wait_for(writes.count()).await;
                self.gateway.set_open(true);
            }
        );
        for ((reply, kind), call) in replies.iter_mut().zip(&kinds).zip(&calls).rev() {
            assert_eq!(reply.status, 200, "{kind:?}");
            let length = within("a reply", length_of(reply, *kind)).await;
            assert!(length > LENGTH, "{kind:?}: {length}");
            assert!(*kind != Kind::Write || length == call.body.len());
        }
        assert!(self.is_store_full().await);
    }
}

/// Of a watch, only as much as holds the large object.
async fn length_of(reply: &mut Stream, kind: Kind) -> usize {
    let mut length = 0;
    while (kind != Kind::Watch || length <= LENGTH)
        && let Some(chunk) = reply.chunk().await
    {
        length += chunk.len();
    }
    length
}

/// Gives a no-op whose reply is the whole object.
async fn create(t: &Fixture, resource: &str, name: &str) -> Call {
    // A Secret's data is base64.
    let text = match resource {
        "secrets" => "xxxx".repeat(LENGTH.div_ceil(3)),
        _ => "x".repeat(LENGTH),
    };
    let body = format!(r#"{{"metadata":{{"name":"{name}"}},"data":{{"key":"{text}"}}}}"#);
    let create = Call::post(&t.collection("v1", resource), &json!({}));
    let create = create.body("application/json", body);
    let created = t.admin.send(&create.header("accept", PROTOBUF)).await;
    assert_eq!(created.status, 201);
    let label = json!({"metadata": {"labels": {"touched": "yes"}}});
    Call::merge_patch(&t.path("v1", resource, name), &label).header("accept", PROTOBUF)
}
