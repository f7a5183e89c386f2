use std::sync::Arc;

use serde_json::{Value, json};
use testbed::relay::Relay;
use testbed::server::{Outcome, respond};
use testbed::{Call, Crd, Fixture, Proxy, Reply, eventually, eventually_some, within};
use tokio::sync::watch;

pub const MIB: usize = 1 << 20;

/// The log's entries whose message holds `text`.
pub fn logged(proxy: &Proxy, text: &str) -> Vec<Value> {
    let mut entries = proxy.log_entries();
    entries.retain(|entry| entry["message"].as_str().unwrap().contains(text));
    entries
}

pub async fn wait_for_log(proxy: &Proxy, text: &str) -> Value {
    eventually_some(&format!("the log to say {text:?}"), async || {
        logged(proxy, text).into_iter().next()
    })
    .await
}

/// The warnings and errors in the log.
pub fn complaints(proxy: &Proxy) -> Vec<Value> {
    let mut entries = proxy.log_entries();
    entries.retain(|entry| entry["level"] == "WARN" || entry["level"] == "ERROR");
    // That one is about the client, and tests do retry without a pause.
    entries.retain(|entry| entry["kind"] != "retry_storm");
    entries
}

/// The proxy's own watches, in any state.
pub async fn watch_count(proxy: &Proxy) -> usize {
    proxy.metrics().await.count("kube_hush_watches", &[])
}

pub async fn wait_for_running(proxy: &Proxy, count: usize) {
    eventually(&format!("exactly {count} running watches"), async || {
        proxy.metrics().await.watches("running") == count
    })
    .await;
}

pub async fn forwards_for(proxy: &Proxy, reason: &str) -> usize {
    let metrics = proxy.metrics().await;
    metrics.count("kube_hush_forwarded_requests_total", &[("reason", reason)])
}

pub async fn assert_ready(proxy: &Proxy) {
    for probe in ["/livez", "/readyz"] {
        assert_eq!(proxy.admin.send(&Call::get(probe)).await.status, 200);
    }
}

/// Asserts that a request got no reply, and that the log gives a cause that holds `text`.
/// Gives that cause.
#[track_caller]
pub fn assert_hung_up(proxy: &Proxy, sent: anyhow::Result<Reply>, text: &str) -> String {
    assert!(sent.is_err(), "{sent:?}");
    let entries = proxy.log_entries();
    let mut causes = entries.iter().filter_map(|entry| entry["error"].as_str());
    let cause = causes.rfind(|cause| cause.contains(text));
    cause
        .unwrap_or_else(|| panic!("the log does not say {text:?}: {}", proxy.log()))
        .into()
}

/// Sends `call`, which must fail as in [`assert_hung_up`].
pub async fn own_failure(proxy: &Proxy, call: &Call, text: &str) -> String {
    let sent = within("a request to fail", proxy.client.try_send(call)).await;
    assert_hung_up(proxy, sent, text)
}

/// Waits for the end of an outage to reach the proxy's callers.
pub async fn wait_until_open(proxy: &Proxy) {
    eventually("the proxy to take connections", async || {
        proxy.client.connect().await.is_ok()
    })
    .await;
}

/// A failure as the apiserver words it.
pub fn refusal(code: u16, retry_after: Option<u32>) -> Outcome {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code});
    let mut reply = respond(code, "application/json", status.to_string());
    if let Some(seconds) = retry_after {
        reply.headers_mut().insert("retry-after", seconds.into());
    }
    Ok(reply)
}

/// Somebody else changes a ConfigMap, past the proxy.
pub async fn drift(t: &Fixture, name: &str) {
    let patch = json!({"data": {"key": "drifted"}});
    let call = Call::merge_patch(&t.config_map_path(name), &patch);
    t.admin.send(&call).await.ok();
}

pub async fn stored_value(t: &Fixture, name: &str) -> Value {
    t.admin.get(&t.config_map_path(name)).await["data"]["key"].take()
}

pub fn apply_widget(t: &Fixture, crd: &Crd, name: &str) -> Call {
    let widget = crd.object(name, json!({"spec": {"size": 1}}));
    Call::apply(&crd.path(&t.namespace, name), &widget)
}

/// Keeps requests waiting in a relay.
pub struct Gate {
    is_open: watch::Sender<bool>,
    waiting: watch::Sender<usize>,
}

impl Gate {
    pub fn hold(
        relay: &Relay,
        is_held: impl Fn(&Call) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        let gate = Arc::new(Self {
            is_open: watch::Sender::new(false),
            waiting: watch::Sender::new(0),
        });
        let shared = gate.clone();
        relay.intercept(move |call, upstream| {
            let gate = is_held(&call).then(|| shared.clone());
            async move {
                if let Some(gate) = gate {
                    gate.waiting.send_modify(|count| *count += 1);
                    gate.is_open.subscribe().wait_for(|open| *open).await?;
                }
                upstream.forward(call).await
            }
        });
        gate
    }

    pub async fn wait_for(&self, count: usize) {
        eventually(&format!("{count} requests at the gate"), async || {
            *self.waiting.borrow() >= count
        })
        .await;
    }

    pub fn open(&self) {
        self.is_open.send_replace(true);
    }
}

/// Sends `call` in the background.
pub fn send_later(proxy: &Proxy, call: &Call) -> tokio::task::JoinHandle<anyhow::Result<Reply>> {
    let (client, call) = (proxy.client.clone(), call.clone());
    tokio::spawn(async move { client.try_send(&call).await })
}

#[track_caller]
pub fn assert_no_complaints(proxy: &Proxy) {
    assert!(complaints(proxy).is_empty(), "{}", proxy.log());
}
