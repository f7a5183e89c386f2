//! A write that changes nothing still moves its object to a new encryption key or storage version.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};
use testbed::client::Socket;
use testbed::encryption::EncryptionConfig;
use testbed::fixture::{deployment, object};
use testbed::wait::PATIENCE;
use testbed::wire::PROTOBUF;
use testbed::{Call, ControlPlane, Crd, Fixture, Proxy, TcpRelay, eventually, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use super::support::{INTERVAL, RollingCluster, SHORT_INTERVAL, let_the_interval_pass, prove};

/// The ways in which migrators write an object back unchanged.
#[derive(Clone, Copy, Debug)]
enum Rewrite {
    Put,
    PutWithoutVersion,
    PutInProtobuf,
    EmptyMergePatch,
    EmptyStrategicPatch,
    EmptyJsonPatch,
    PatchOfEmptyMetadata,
    PatchWithVersion,
    ApplyOfName,
    ApplyWithVersion,
}

impl Rewrite {
    const ALL: [Self; 10] = [
        Self::Put,
        Self::PutWithoutVersion,
        Self::PutInProtobuf,
        Self::EmptyMergePatch,
        Self::EmptyStrategicPatch,
        Self::EmptyJsonPatch,
        Self::PatchOfEmptyMetadata,
        Self::PatchWithVersion,
        Self::ApplyOfName,
        Self::ApplyWithVersion,
    ];

    /// Reads the object at `path` through the proxy, and writes it back.
    async fn send(self, proxy: &Proxy, path: &str) {
        let mut stored = proxy.client.get(path).await;
        let version =
            json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}});
        let named = |fields: Value| {
            let name = stored["metadata"]["name"].as_str().unwrap();
            object("v1", stored["kind"].as_str().unwrap(), name, fields)
        };
        let call = match self {
            Self::Put => Call::put(path, &stored),
            Self::PutWithoutVersion => {
                json_patch::merge(&mut stored, &json!({"metadata": {"resourceVersion": null}}));
                Call::put(path, &stored)
            }
            Self::PutInProtobuf => {
                let read = proxy.send(&Call::get(path).accept(PROTOBUF)).await;
                Call::new(Method::PUT, path).protobuf(&read.body)
            }
            Self::EmptyMergePatch => Call::merge_patch(path, &json!({})),
            Self::EmptyStrategicPatch => Call::strategic_patch(path, &json!({})),
            Self::EmptyJsonPatch => Call::json_patch(path, &json!([])),
            Self::PatchOfEmptyMetadata => Call::merge_patch(path, &json!({"metadata": {}})),
            Self::PatchWithVersion => Call::merge_patch(path, &version),
            Self::ApplyOfName => Call::apply(path, &named(json!({}))),
            Self::ApplyWithVersion => Call::apply(path, &named(version)),
        };
        let reply = proxy.send(&call).await;
        assert_eq!(reply.status, 200, "{self:?}: {}", reply.text());
    }
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn the_first_rewrite_of_a_secret_or_config_map_after_a_key_reload_reaches_etcd() {
    let config = EncryptionConfig::new(&["old"]);
    let flags = [
        &config.flag(),
        "--encryption-provider-config-automatic-reload",
    ];
    let t = Fixture::on(ControlPlane::with_flags(&flags).await).await;
    let proxy = t.proxy(&[]).await;
    let mut objects = Vec::new();
    for (kind, resource) in [("Secret", "secrets"), ("ConfigMap", "configmaps")] {
        for rewrite in Rewrite::ALL {
            let name = format!("{rewrite:?}").to_lowercase();
            let manifest = object("v1", kind, &name, json!({"data": {"key": "dmFsdWU="}}));
            t.admin
                .send(&Call::post(&t.collection("v1", resource), &manifest))
                .await
                .ok();
            objects.push((resource, name, rewrite));
        }
    }
    let migrate = async || {
        for (resource, name, rewrite) in &objects {
            rewrite.send(&proxy, &t.path("v1", resource, name)).await;
        }
    };
    let key_of = async |resource: &str, name: &str| {
        t.plane
            .encryption_key_of(resource, &t.namespace, name)
            .await
    };
    for _ in 0..5 {
        migrate().await;
    }
    for (resource, name, _) in &objects {
        assert_eq!(key_of(resource, name).await, "old");
    }

    config.set_keys(&["new", "old"]);
    // The apiserver looks at the file once a minute. The passes go on meanwhile, or the pause alone
    // would get the last one forwarded.
    let deadline = Instant::now() + Duration::from_secs(60) + PATIENCE;
    loop {
        t.admin.send(&t.apply_config_map("canary", "1")).await.ok();
        if key_of("configmaps", "canary").await == "new" {
            break;
        }
        assert!(Instant::now() < deadline, "the key was never reloaded");
        migrate().await;
        sleep(Duration::from_secs(2)).await;
    }

    migrate().await;
    let mut left_behind = Vec::new();
    for (resource, name, rewrite) in &objects {
        if key_of(resource, name).await != "new" {
            left_behind.push((resource, rewrite));
        }
    }
    assert!(left_behind.is_empty(), "on the old key: {left_behind:?}");
}

const NAMES: [&str; 3] = ["a", "b", "c"];

fn apply_deployment(t: &Fixture, name: &str) -> Call {
    Call::apply(&t.path("apps/v1", "deployments", name), &deployment(name))
}

async fn key_of_deployment(t: &Fixture, name: &str) -> String {
    t.plane
        .encryption_key_of("deployments", &t.namespace, name)
        .await
}

async fn prove_on_the_old_key(t: &Fixture, proxy: &Proxy) {
    for name in NAMES {
        proxy.until_local(&apply_deployment(t, name)).await;
        assert_eq!(key_of_deployment(t, name).await, "old");
    }
}

async fn assert_one_apply_moves_each_to_the_new_key(t: &Fixture, proxy: &Proxy) {
    for name in NAMES {
        proxy.send(&apply_deployment(t, name)).await.ok();
        assert_eq!(key_of_deployment(t, name).await, "new", "the key of {name}");
    }
}

#[tokio::test]
async fn an_apply_reaches_etcd_at_once_after_apiservers_with_a_new_key_take_over() {
    let cluster = RollingCluster::shared().await;
    let t = Fixture::on(cluster.plane.clone()).await;
    let balancer = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&balancer.url(), &[]).await;
    prove_on_the_old_key(&t, &proxy).await;

    let accepted = balancer.accepted();
    balancer.retarget(cluster.with_new_key.address());
    balancer.cut();
    eventually("the proxy to reconnect", async || {
        balancer.accepted() > accepted
    })
    .await;
    // Shows that the watch is trusted again, and gives no sign of the key.
    let absent = t.path("apps/v1", "deployments", "absent");
    proxy.until_local(&Call::delete(&absent)).await;

    assert_one_apply_moves_each_to_the_new_key(&t, &proxy).await;
}

#[tokio::test]
async fn an_apply_reaches_etcd_at_once_after_only_the_connection_for_forwards_is_lost() {
    let cluster = RollingCluster::shared().await;
    let t = Fixture::on(cluster.plane.clone()).await;
    let balancer = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&balancer.url(), &[]).await;
    // Makes the connection for forwards the busiest by far.
    let forward = t
        .apply_config_map("filler", &"x".repeat(1000))
        .header("cache-control", "no-cache");
    for _ in 0..30 {
        proxy.send(&forward).await.forwarded();
    }
    prove_on_the_old_key(&t, &proxy).await;

    let accepted = balancer.accepted();
    balancer.retarget(cluster.with_new_key.address());
    balancer.cut_busiest();
    let read = Call::get(&format!("/api/v1/namespaces/{}", t.namespace));
    eventually("a forward on a new connection", async || {
        let reply = proxy.client.try_send(&read).await;
        reply.is_ok_and(|reply| reply.status == 200) && balancer.accepted() > accepted
    })
    .await;

    assert_one_apply_moves_each_to_the_new_key(&t, &proxy).await;
}

#[tokio::test]
async fn every_object_gets_a_new_key_within_the_interval_though_one_was_written_since() {
    let cluster = RollingCluster::shared().await;
    let t = Fixture::on(cluster.plane.clone()).await;
    // A gateway changes apiservers under a connection that stays up.
    let gateway = t.relay();
    let has_rolled = Arc::new(AtomicBool::new(false));
    let use_new_key = has_rolled.clone();
    gateway.intercept(move |call, mut upstream| {
        if use_new_key.load(Ordering::Relaxed) {
            upstream = upstream.towards(&cluster.with_new_key.client);
        }
        async move { upstream.forward(call).await }
    });
    let proxy = t.proxy_via(&gateway.url(), SHORT_INTERVAL).await;
    prove_on_the_old_key(&t, &proxy).await;

    has_rolled.store(true, Ordering::Relaxed);
    let rolled_at = Instant::now();
    // From here on `a` is on the new key, so forwarding its no-op shows nothing.
    let written = apply_deployment(&t, "a");
    let label = json!({"metadata": {"labels": {"written": "since"}}});
    proxy
        .send(&Call::merge_patch(written.path(), &label))
        .await
        .ok();
    while rolled_at.elapsed() < INTERVAL {
        proxy.send(&written).await.ok();
        sleep(Duration::from_millis(100)).await;
    }

    assert_one_apply_moves_each_to_the_new_key(&t, &proxy).await;
}

/// Widgets that are stored as `v1`, of a kind that also has a `v2`.
struct Migration {
    t: Fixture,
    crd: Crd,
}

impl Migration {
    async fn new() -> Self {
        let t = Fixture::new().await;
        let mut crd = Crd::namespaced();
        let mut v2 = crd.version_mut().clone();
        json_patch::merge(&mut v2, &json!({"name": "v2", "storage": false}));
        crd.definition["spec"]["versions"]
            .as_array_mut()
            .unwrap()
            .push(v2);
        let crd = crd.install(&t.admin).await;
        let migration = Self { t, crd };
        for name in NAMES {
            migration.write(name, 0).await;
        }
        migration
    }

    /// Somebody else changes a Widget.
    async fn write(&self, name: &str, value: u32) {
        let widget = self.crd.object(name, json!({"spec": {"value": value}}));
        let apply = Call::apply(&self.crd.path(&self.t.namespace, name), &widget);
        self.t.admin.send(&apply).await.ok();
    }

    fn rewrite(&self, name: &str) -> Call {
        Call::merge_patch(&self.crd.path(&self.t.namespace, name), &json!({}))
    }

    async fn stored_version(&self, name: &str) -> String {
        let key = format!("{}/widgets/{}/{name}", self.crd.group, self.t.namespace);
        let stored: Value = serde_json::from_slice(&self.t.plane.stored_bytes(&key).await).unwrap();
        let (_, version) = stored["apiVersion"]
            .as_str()
            .unwrap()
            .split_once('/')
            .unwrap();
        version.into()
    }

    /// Makes `v2` the storage version. The kind's watches stay open as long as the returned request.
    async fn store_as_v2(&self) -> Box<dyn Socket> {
        let slow_request = self.open_slow_request().await;
        let switch = json!([
            {"op": "replace", "path": "/spec/versions/0/storage", "value": false},
            {"op": "replace", "path": "/spec/versions/1/storage", "value": true},
        ]);
        let switch = Call::json_patch(&self.crd.definition_path(), &switch);
        self.t.admin.send(&switch).await.ok();
        let mut value = 0;
        eventually("the new storage version to apply", async || {
            value += 1;
            self.write("canary", value).await;
            self.stored_version("canary").await == "v2"
        })
        .await;
        slow_request
    }

    /// A create whose body never comes.
    async fn open_slow_request(&self) -> Box<dyn Socket> {
        let mut socket = self.t.admin.connect().await.unwrap();
        let head = format!(
            "POST {} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
             Content-Type: application/json\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n",
            self.crd.collection(&self.t.namespace),
            self.t.plane.admin_user().token,
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        socket.flush().await.unwrap();
        // The apiserver says this once the kind's handler reads the body.
        let mut status = [0; 12];
        within("100 Continue", socket.read_exact(&mut status))
            .await
            .unwrap();
        assert_eq!(&status, b"HTTP/1.1 100");
        socket
    }

    async fn assert_one_rewrite_moves_each_to_v2(&self, proxy: &Proxy) {
        for name in NAMES {
            proxy.send(&self.rewrite(name)).await.ok();
            assert_eq!(
                self.stored_version(name).await,
                "v2",
                "the version of {name}"
            );
        }
    }
}

#[tokio::test]
async fn a_rewrite_after_an_unusual_pause_reaches_a_new_storage_version_at_once() {
    let migration = Migration::new().await;
    let proxy = migration.t.proxy(&[]).await;
    let started = Instant::now();
    prove(&proxy, &NAMES.map(|name| migration.rewrite(name))).await;
    // No gap between two of those requests was longer than all of them took.
    let unusual_pause = 2 * started.elapsed() + Duration::from_millis(5100);

    let (_slow_request, ()) = tokio::join!(migration.store_as_v2(), sleep(unusual_pause));
    migration.assert_one_rewrite_moves_each_to_v2(&proxy).await;
}

#[tokio::test]
async fn every_object_gets_a_new_storage_version_within_the_interval_though_one_was_written_since()
{
    let migration = Migration::new().await;
    let proxy = migration.t.proxy(SHORT_INTERVAL).await;
    prove(&proxy, &NAMES.map(|name| migration.rewrite(name))).await;

    let _slow_request = migration.store_as_v2().await;
    let write_one = async {
        migration.write("a", 1).await;
        proxy.until_forwarded(&migration.rewrite("a")).await;
        proxy.until_local(&migration.rewrite("a")).await;
    };
    tokio::join!(write_one, let_the_interval_pass());
    migration.assert_one_rewrite_moves_each_to_v2(&proxy).await;
}
