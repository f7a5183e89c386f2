//! The same operator twice, directly and through the proxy, meeting the same faults together.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use testbed::wait::PATIENCE;
use testbed::{ControlPlane, Signal, eventually};
use tokio::time::{sleep, timeout};

use crate::side::{Side, Variant, Way};
use crate::site;

pub struct Pair {
    pub direct: Side,
    pub proxied: Side,
    edition: u16,
}

impl Pair {
    pub async fn start(plane: Arc<ControlPlane>, variant: Variant) -> Self {
        let (direct, proxied) = tokio::join!(
            Side::start(plane.clone(), variant, Way::Direct),
            Side::start(plane, variant, Way::Proxied),
        );
        let pair = Self {
            direct,
            proxied,
            edition: 1,
        };
        pair.assert_alike_after("the start").await;
        pair
    }

    pub fn sides(&self) -> [&Side; 2] {
        [&self.direct, &self.proxied]
    }

    pub async fn drift(&self) {
        join_all(self.sides().map(|side| site::drift(&side.t))).await;
    }

    pub async fn publish(&mut self) {
        self.edition += 1;
        join_all(
            self.sides()
                .map(|side| site::publish(&side.t, self.edition)),
        )
        .await;
    }

    /// Connections to the apiserver break, and new ones are refused.
    pub async fn cut_off(&self) {
        for side in self.sides() {
            side.link.refuse().await;
            side.link.cut();
        }
    }

    pub fn reconnect(&self) {
        for side in self.sides() {
            side.link.resume();
        }
    }

    /// An outage, in which the children drift unseen.
    pub async fn outage(&self, length: Duration) {
        self.cut_off().await;
        tokio::join!(sleep(length), self.drift());
        self.reconnect();
    }

    /// The children drift while the proxy is away. The direct operator has an outage as long.
    pub async fn restart_proxy(&mut self, signal: Signal) {
        let process = &self.proxied.proxy.as_ref().unwrap().process;
        process.signal(signal);
        self.direct.link.refuse().await;
        self.direct.link.cut();
        process.wait().await;
        self.drift().await;
        self.proxied.proxy.as_mut().unwrap().restart().await;
        self.direct.link.resume();
    }

    /// Both operators recover, follow a change to their Site, and have the same objects. The proxy
    /// has caused no list.
    pub async fn assert_recover_from(&mut self, event: &str) {
        self.assert_alike_after(event).await;
        self.publish().await;
        self.assert_alike_after(&format!("{event} and a change"))
            .await;
    }

    async fn assert_alike_after(&self, event: &str) {
        join_all(self.sides().map(Side::settle)).await;
        // One may be a step behind the other. If it stays there, the assertions show where.
        let caught_up = eventually("both to be alike", async || {
            self.proxied.lists() <= self.direct.lists()
                && site::objects(&self.proxied.t).await == site::objects(&self.direct.t).await
        });
        let _ = timeout(PATIENCE / 3, caught_up).await;

        let [direct, proxied] = self.sides().map(Side::lists);
        println!("After {event}: {direct} lists directly, {proxied} through the proxy");
        assert!(direct >= site::KINDS.len(), "the audit log shows no lists");
        assert!(proxied <= direct, "the proxy caused lists");
        assert_eq!(
            site::objects(&self.proxied.t).await,
            site::objects(&self.direct.t).await,
            "after {event}"
        );
        self.sides().into_iter().for_each(Side::assert_running);
    }
}
