//! What `kube-hush report` says to sidecars of earlier releases.
//!
//! Each JSON file here is a reply to `GET /report` from the binary of the commit that it is named
//! after. Never regenerate one. Stand-ins serve them, since the test bed runs no pods.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http::{Request, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use testbed::{
    server::{Outcome, listen, respond},
    *,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::derive_accept_key, protocol::Role},
};

use super::run_report;

/// The report of the first release, which has no recent rates and no classes.
const UNREADABLE: &str = include_str!("a32c93e.json");
const READABLE: &str = include_str!("f6433a4.json");

const CAUSE_AND_WAY_OUT: &str = "the sidecar is from an earlier release, whose report this command \
    cannot read; upgrade the sidecar, or use the kube-hush of its release";
const ADMIN_PORT: u16 = 9444;

/// Serves `report` on one connection, as an admin listener does. Returns the URL.
pub fn admin_listener(report: impl Into<Bytes>) -> String {
    let report = report.into();
    let listener = listen("127.0.0.1:0".parse().unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (socket, _) = listener.accept().await.unwrap();
        let reply =
            |_| async { Ok::<_, Infallible>(respond(200, "application/json", report.clone())) };
        let connection =
            http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(reply));
        connection.await.ok();
    });
    url
}

/// A pod's name, and the report that its sidecar serves.
type Pods = &'static [(&'static str, &'static str)];

/// Runs `kube-hush report` on a namespace that has `pods`.
async fn report_on_cluster(pods: Pods, flags: &[&str]) -> Finished {
    let authority = Authority::new("stand-in");
    let apiserver = Server::start(
        &authority.loopback_cert(),
        &[Protocol::Http1],
        move |request| serve_pods(pods, request),
    );
    let dir = scratch_dir();
    let kubeconfig = Kubeconfig::new(&apiserver.url(), &authority.cert(), "token");
    let mut command = kube_hush();
    command
        .args(["report", "-n", "ops", "--kubeconfig"])
        .arg(kubeconfig.write(dir.path().join("kubeconfig")))
        .args(flags);
    Process::run(&mut command).await
}

/// Answers a list of the pods, and a port-forward to each.
async fn serve_pods(pods: Pods, mut request: Request<Incoming>) -> Outcome {
    let path = request.uri().path();
    if path == "/api/v1/namespaces/ops/pods" {
        let items: Vec<_> = pods.iter().map(|(name, _)| pod(name)).collect();
        let list = json!({"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": items});
        return Ok(respond(200, "application/json", list.to_string()));
    }
    let is_asked_for = |name| path == format!("/api/v1/namespaces/ops/pods/{name}/portforward");
    let Some((_, report)) = pods.iter().find(|(name, _)| is_asked_for(name)) else {
        return Ok(respond(404, "text/plain", "not found"));
    };
    let accept = derive_accept_key(request.headers()[header::SEC_WEBSOCKET_KEY].as_bytes());
    tokio::spawn(forward_port(hyper::upgrade::on(&mut request), report));
    let mut reply = respond(
        StatusCode::SWITCHING_PROTOCOLS.as_u16(),
        "text/plain",
        Bytes::new(),
    );
    for (name, value) in [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ] {
        reply.headers_mut().insert(name, value.parse()?);
    }
    Ok(reply)
}

fn pod(name: &str) -> Value {
    let port = json!({"name": "hush-metrics", "containerPort": ADMIN_PORT});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "ops"},
        "spec": {
            "nodeName": "node",
            "initContainers": [{"name": "kube-hush", "restartPolicy": "Always", "ports": [port]}],
            "containers": [{"name": "operator"}],
        },
        "status": {"phase": "Running"},
    })
}

/// Plays the kubelet's end of a port-forward, and answers the request that comes with `report`.
async fn forward_port(upgrade: OnUpgrade, report: &str) -> anyhow::Result<()> {
    const DATA_CHANNEL: u8 = 0;
    const ERROR_CHANNEL: u8 = 1;
    let message = |channel: u8, payload: &[u8]| Message::binary([&[channel], payload].concat());
    let connection = TokioIo::new(upgrade.await?);
    let mut socket = WebSocketStream::from_raw_socket(connection, Role::Server, None).await;
    for channel in [DATA_CHANNEL, ERROR_CHANNEL] {
        socket
            .send(message(channel, &ADMIN_PORT.to_le_bytes()))
            .await?;
    }
    let _request = socket.next().await;
    let reply = format!(
        "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{report}",
        report.len()
    );
    socket.send(message(DATA_CHANNEL, reply.as_bytes())).await?;
    while let Some(Ok(_)) = socket.next().await {}
    Ok(())
}

#[tokio::test]
async fn a_report_that_is_too_old_gets_one_line_with_the_cause_and_the_way_out() {
    for flags in [&[][..], &["--json"], &["--rbac"]] {
        let url = admin_listener(UNREADABLE);
        let finished = run_report(&url, flags).await;
        assert_eq!(finished.status.code(), Some(1));
        assert_eq!(finished.stdout, "");
        assert_eq!(
            finished.stderr,
            format!("kube-hush: cannot get a report from {url}: {CAUSE_AND_WAY_OUT}\n")
        );
    }
}

#[tokio::test]
async fn an_earlier_release_whose_report_has_every_field_is_read() {
    let text = run_report(&admin_listener(READABLE), &[]).await.success();
    assert!(text.contains("only `metadata.labels.at` changes"), "{text}");

    let printed = run_report(&admin_listener(READABLE), &["--json"])
        .await
        .success();
    let printed: Value = serde_json::from_str(&printed).unwrap();
    let served: Value = serde_json::from_str(READABLE).unwrap();
    for field in [
        "account",
        "forwarded",
        "resources",
        "still_forwarded",
        "missing_rights",
    ] {
        assert_eq!(printed[field], served[field], "{field}");
    }
}

#[tokio::test]
async fn in_a_cluster_a_sidecar_that_is_too_old_is_named_and_the_others_still_count() {
    const PODS: Pods = &[
        ("new-1", READABLE),
        ("old", UNREADABLE),
        ("new-2", READABLE),
    ];
    let line = format!("pod ops/old: {CAUSE_AND_WAY_OUT}\n");

    let text = report_on_cluster(PODS, &[]).await.success();
    assert_eq!(text.matches(&line).count(), 1, "{text}");
    assert!(text.contains("saved 0 requests, forwarded 48,"), "{text}");

    let json = report_on_cluster(PODS, &["--json"]).await.success();
    let json: Value = serde_json::from_str(&json).unwrap();
    let old = json!({"namespace": "ops", "pod": "old", "error": CAUSE_AND_WAY_OUT});
    assert_eq!(json["unreachable"], json!([old]));
    assert_eq!(json["workloads"].as_array().unwrap().len(), 2);

    let roles = report_on_cluster(PODS, &["--rbac"]).await;
    assert!(roles.stderr.ends_with(&line), "{}", roles.stderr);
    assert!(roles.success().contains("kind: RoleBinding"));
}

#[tokio::test]
async fn a_cluster_whose_only_sidecar_is_too_old_fails_with_that_cause() {
    let finished = report_on_cluster(&[("old", UNREADABLE)], &[]).await;
    assert_eq!(finished.status.code(), Some(1));
    assert!(
        finished.stdout.contains(CAUSE_AND_WAY_OUT),
        "{}",
        finished.stdout
    );
    assert_eq!(finished.stderr, "kube-hush: no sidecar gave a report\n");
}
