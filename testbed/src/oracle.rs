//! Checks of the proxy's behaviour against the audit log and the apiserver's own replies.

use std::time::Duration;

use super::call::{Call, Reply};
use super::fixture::Fixture;
use super::proxy::Proxy;
use super::wait::{eventually, eventually_some};

impl Proxy {
    /// Repeats `call`, giving a new watch the time to start, and counts the sends before the first
    /// local answer. `None` if there is none within `limit` sends.
    pub async fn forwards_before_local(&self, call: &Call, limit: usize) -> Option<usize> {
        for forwards in 0..limit {
            if self.send(call).await.is_local() {
                return Some(forwards);
            }
            let settled = async || self.metrics().await.watches("starting") == 0;
            eventually("the proxy's watches to start", settled).await;
        }
        None
    }

    /// The first sight of a role or a namespace suspends answers for 5 s, as it may just have
    /// changed. This shows the object of `call` to the proxy, and waits that long.
    pub async fn introduce(&self, call: &Call) {
        self.send(call).await;
        tokio::time::sleep(Duration::from_millis(5100)).await;
    }

    /// Sends `call` again if the first was forwarded only for the long pause before it.
    pub async fn send_after_pause(&self, call: &Call) -> Reply {
        let name = "kube_hush_forwarded_requests_total";
        let pauses = async || {
            self.metrics()
                .await
                .count(name, &[("reason", "unusual_pause")])
        };
        let before = pauses().await;
        let reply = self.send(call).await;
        if pauses().await == before {
            return reply;
        }
        self.send(call).await
    }

    /// Repeats `call` until it is forwarded. For a change that only the proxy's watch will show.
    pub async fn until_forwarded(&self, call: &Call) -> Reply {
        let what = format!("{} {} to be forwarded", call.method, call.target);
        let probe = async || Some(self.send(call).await).filter(|reply| !reply.is_local());
        eventually_some(&what, probe).await.forwarded()
    }
}

impl Fixture {
    /// Has the operator use so many ConfigMaps that the proxy watches whole namespaces of them.
    pub async fn use_many_config_maps(&self, proxy: &Proxy) {
        for number in 0..4 {
            let absent = self.config_map_path(&format!("one-off-{number}"));
            proxy.send(&Call::delete(&absent)).await.forwarded();
        }
    }

    /// Asserts that repeats of `call` come to stay away from the apiserver, and that the answer is
    /// the one that the apiserver gives.
    pub async fn assert_saved(&self, proxy: &Proxy, call: &Call) -> Reply {
        proxy.until_local(call).await;
        let before = self.forwarded().len();
        proxy.send(call).await.local();
        let answer = proxy.send(call).await.local();
        assert_eq!(
            self.forwarded().len(),
            before,
            "a local answer is in the audit log"
        );
        assert_same_reply(&answer, &self.admin.send(call).await);
        answer
    }

    /// Asserts that each of many repeats of `call` reaches the apiserver.
    pub async fn assert_always_forwarded(&self, proxy: &Proxy, call: &Call) {
        const SENDS: usize = 8;
        let before = self.forwarded().len();
        let forwards = proxy.forwards_before_local(call, SENDS).await;
        assert_eq!(
            forwards, None,
            "{} {} was answered locally",
            call.method, call.target
        );
        assert_eq!(self.forwarded().len(), before + SENDS);
    }
}

/// Asserts the same status, content type, warnings and body, byte for byte.
#[track_caller]
pub fn assert_same_reply(answer: &Reply, real: &Reply) {
    assert_eq!((answer.status, answer.text()), (real.status, real.text()));
    assert_eq!(answer.body, real.body);
    for name in ["content-type", "content-encoding", "warning"] {
        let values = |reply: &Reply| {
            reply
                .headers
                .get_all(name)
                .iter()
                .cloned()
                .collect::<Vec<_>>()
        };
        assert_eq!(values(answer), values(real), "the header {name}");
    }
}
