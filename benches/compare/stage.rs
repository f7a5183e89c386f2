//! What the sections on speed share: an operator's objects, and a fast upstream in front of them.

use std::sync::Arc;

use bytes::Bytes;
use testbed::{Call, ControlPlane, Fixture, Protocol, Proxy};

use crate::{
    haproxy::Haproxy,
    load::Load,
    replay::{
        Recordings, {self},
    },
    workload,
};

pub const PROVEN: usize = 100;
pub const LISTED: usize = 1000;
pub const PROTOCOLS: [(Protocol, &str); 2] =
    [(Protocol::Http1, "HTTP/1.1"), (Protocol::Http2, "HTTP/2")];

pub struct Stage {
    pub t: Fixture,
    /// Of the first [`PROVEN`] Deployments.
    pub applies: Load,
    /// The first of them, as the apiserver returns it.
    pub object: Bytes,
    pub recordings: Arc<Recordings>,
    pub upstream: Haproxy,
    /// The yardstick, in front of `upstream`.
    pub relay: Haproxy,
}

impl Stage {
    pub async fn set(plane: &Arc<ControlPlane>) -> Self {
        let t = Fixture::on(plane.clone()).await;
        let mut applies = workload::create(&t, LISTED).await;
        applies.paths.truncate(PROVEN);
        let object = t.admin.send(&Call::get(&workload::path(&t, 0))).await.body;
        let list = t
            .admin
            .send(&Call::get(&t.collection("apps/v1", "deployments")))
            .await;
        let recordings = Arc::new(Recordings::of(&list.json()));
        let upstream = Haproxy::upstream(&t, &object, replay::serve(recordings.clone())).await;
        let relay = Haproxy::relay(&t, upstream.address).await;
        Self {
            t,
            applies,
            object,
            recordings,
            upstream,
            relay,
        }
    }

    /// With the quiet preset, and with the applies proven.
    pub async fn proxy(&self, flags: &[&str]) -> Proxy {
        let flags = [&["--preset=quiet"], flags].concat();
        let proxy = self.t.proxy_via(&self.upstream.target.url, &flags).await;
        workload::prove(&proxy, &self.applies).await;
        proxy
    }

    pub fn collection(&self) -> String {
        self.t.collection("apps/v1", "deployments")
    }
}
