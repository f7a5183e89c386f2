//! A Lease renewal returns while large requests on its connection are still stalled.

use futures_util::future::join_all;
use serde_json::json;
use testbed::crowd::Gateway;
use testbed::fixture::{config_map, object};
use testbed::{Call, Client, ControlPlane, Fixture, Protocol, Reply, Stream, eventually};
use tokio::task::JoinHandle;

const LARGE: usize = 30;
const FLOW_CONTROL: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

async fn renew(t: &Fixture, client: &Client) {
    let spec = json!({"spec": {"holderIdentity": fastrand::u64(..).to_string()}});
    let lease = object("coordination.k8s.io/v1", "Lease", "leader", spec);
    let path = t.path("coordination.k8s.io/v1", "leases", "leader");
    let renewal = Call::apply(&path, &lease);
    client.send(&renewal).await.forwarded().ok();
}

fn send_all(client: &Client, calls: impl Iterator<Item = Call>) -> Vec<JoinHandle<Reply>> {
    let send = |call| {
        let client = client.clone();
        tokio::spawn(async move { client.send(&call).await })
    };
    calls.map(send).collect()
}

/// Gives the user's creates of ConfigMaps a priority level without a seat, so that they all wait.
async fn queue_creates(t: &Fixture) {
    let queuing = json!({"queues": 1, "handSize": 1, "queueLengthLimit": 2 * LARGE});
    let level = json!({"type": "Limited", "limited": {
        "nominalConcurrencyShares": 0,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Queue", "queuing": queuing},
    }});
    let schema = json!({
        "priorityLevelConfiguration": {"name": "narrow"},
        "rules": [{
            "subjects": [{"kind": "User", "user": {"name": t.user.name}}],
            "resourceRules": [{
                "verbs": ["create"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": ["*"],
            }],
        }],
    });
    for (resource, spec) in [
        ("prioritylevelconfigurations", level),
        ("flowschemas", schema),
    ] {
        let object = json!({"metadata": {"name": "narrow"}, "spec": spec});
        let create = Call::post(&format!("{FLOW_CONTROL}/{resource}"), &object);
        t.admin.send(&create).await.ok();
    }
    eventually("the flow schema to apply", async || {
        let schema = t
            .admin
            .get(&format!("{FLOW_CONTROL}/flowschemas/narrow"))
            .await;
        schema["status"]["conditions"][0]["reason"] == "Found"
    })
    .await;
    wait_for_queue(t, 0).await;
}

async fn wait_for_queue(t: &Fixture, waiting: usize) {
    let dump = Call::get("/debug/api_priority_and_fairness/dump_priority_levels");
    eventually(&format!("{waiting} queued requests"), async || {
        let levels = t.admin.send(&dump).await.text().replace(' ', "");
        let row = |start| {
            levels
                .lines()
                .find(|line| line.starts_with(start))
                .unwrap_or_default()
                .split(',')
        };
        let level: Vec<_> = row("PriorityLevelName,").zip(row("narrow,")).collect();
        level.contains(&("WaitingRequests", &waiting.to_string()))
    })
    .await;
}

#[tokio::test]
async fn a_renewal_overtakes_creates_in_the_apiservers_queue() {
    // A request waits in the queue for a quarter of this, and a minute at most.
    let t = Fixture::on(ControlPlane::with_flags(&["--request-timeout=4m"]).await).await;
    let proxy = t.proxy(&[]).await;
    queue_creates(&t).await;
    let collection = t.collection("v1", "configmaps");
    let client = proxy.client.with_protocol(Protocol::Http2);
    let text = "x".repeat(900_000);
    let create = |name: usize| {
        let body = config_map(&name.to_string(), "TEXT").to_string();
        let call = Call::post(&collection, &json!({})).query("dryRun=All");
        call.body("application/json", body.replace("TEXT", &text))
    };
    let creates = send_all(&client, (0..LARGE).map(create));
    wait_for_queue(&t, LARGE).await;
    renew(&t, &client).await;
    assert!(!creates.iter().any(JoinHandle::is_finished));

    let level = format!("{FLOW_CONTROL}/prioritylevelconfigurations/narrow");
    let seats = json!({"spec": {"limited": {"nominalConcurrencyShares": 10}}});
    t.admin.send(&Call::merge_patch(&level, &seats)).await.ok();
    for create in creates {
        assert_eq!(create.await.unwrap().status, 201);
    }
}

/// The apiserver's own window holds all of its streams', so only a gateway shows this.
#[tokio::test]
async fn a_renewal_overtakes_writes_that_use_up_the_upstreams_connection_window() {
    let t = Fixture::new().await;
    let gateway = Gateway::start(&t);
    let proxy = t.proxy_via(&gateway.server.url(), &[]).await;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let client = proxy.client.with_protocol(protocol);
        gateway.set_open(false);
        let writes = send_all(&client, (0..LARGE).map(|at| Gateway::write(&t, at)));
        gateway.wait_for(LARGE).await;
        renew(&t, &client).await;
        assert!(!writes.iter().any(JoinHandle::is_finished));

        gateway.set_open(true);
        for write in writes {
            assert_eq!(write.await.unwrap().status, 200);
        }
    }
}

#[tokio::test]
async fn a_renewal_overtakes_unread_replies() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let large = t.apply_config_map("large", &"x".repeat(900_000));
    t.admin.send(&large).await.ok();
    let collection = t.collection("v1", "configmaps");
    let reads = [
        Call::get(large.path()),
        Call::get(&collection),
        Call::get(&collection).query("watch=true"),
    ]
    .map(|read| read.header("accept", "application/vnd.kubernetes.protobuf"));
    let client = proxy.client.with_protocol(Protocol::Http2).reading_slowly();
    let reads = reads.iter().cycle().take(LARGE);
    let unread = join_all(reads.map(|read| client.stream(read))).await;
    renew(&t, &client).await;

    let finish = async |mut reply: Stream| {
        let mut length = 0;
        while length < 900_000 {
            length += reply.chunk().await.unwrap().len();
        }
    };
    join_all(unread.into_iter().map(finish)).await;
}
