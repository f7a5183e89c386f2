//! `check` and `report` reach a sidecar through the apiserver. A stand-in takes the place of the
//! kubelet and the container runtime, and a proxy on loopback that of the sidecar.

use futures_util::{SinkExt, StreamExt};
use http::{Request, header};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use testbed::{
    fixture::object,
    server::{Outcome, respond},
    *,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::derive_accept_key, protocol::Role},
};

use crate::inject::support::*;

/// The newest that runtimes speak for a port-forward.
const SUBPROTOCOL: &str = "v4.channel.k8s.io";
const DATA: u8 = 0;
const ERROR: u8 = 1;
const ADMIN_PORT: u16 = 9444;

/// Accepts a port-forward. It leads to `admin`, unless the pod's name says how it is to fail.
async fn kubelet(mut request: Request<Incoming>, admin: String) -> Outcome {
    let offered = request.headers()[header::SEC_WEBSOCKET_PROTOCOL].to_str()?;
    anyhow::ensure!(offered.split(',').any(|it| it.trim() == SUBPROTOCOL));
    anyhow::ensure!(request.uri().query() == Some(format!("port={ADMIN_PORT}").as_str()));
    let accept = derive_accept_key(request.headers()[header::SEC_WEBSOCKET_KEY].as_bytes());
    let mut reply = respond(101, "text/plain", "");
    for (name, value) in [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ] {
        reply.headers_mut().insert(name, value.parse()?);
    }
    let pod = request.uri().path().rsplit('/').next().unwrap().to_owned();
    tokio::spawn(forward(hyper::upgrade::on(&mut request), pod, admin));
    Ok(reply)
}

async fn forward(upgrade: OnUpgrade, pod: String, admin: String) -> anyhow::Result<()> {
    let message = |channel, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    let upgraded = TokioIo::new(upgrade.await?);
    let mut socket = WebSocketStream::from_raw_socket(upgraded, Role::Server, None).await;
    for channel in [DATA, ERROR] {
        let port = ADMIN_PORT.to_le_bytes();
        socket.send(message(channel, &port)).await?;
    }
    if pod == "refused" {
        let error = b"connection refused\x1b[2J\n";
        socket.send(message(ERROR, error)).await?;
        return Ok(socket.close(None).await?);
    }
    if pod == "cut" {
        return Ok(());
    }
    let mut sidecar = TcpStream::connect(admin).await?;
    // Small, so that a report takes many messages.
    let mut buffer = [0; 64];
    loop {
        tokio::select! {
            length = sidecar.read(&mut buffer) => match length? {
                0 => return Ok(()),
                length => socket.send(message(DATA, &buffer[..length])).await?,
            },
            received = socket.next() => match received {
                Some(Ok(Message::Binary(bytes))) => sidecar.write_all(&bytes[1..]).await?,
                _ => return Ok(()),
            },
        }
    }
}

/// Registers a node whose kubelet leads to `proxy`, with a running, injected pod of each name.
async fn start_node(test: &Fixture, proxy: &Proxy, pods: &[&str]) -> Server {
    let admin = proxy.admin_url.trim_start_matches("http://").to_owned();
    let handle = move |request| kubelet(request, admin.clone());
    let server = Server::start(&test.plane.ca.loopback_cert(), &[Protocol::Http1], handle);
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.address.port()}},
    }});
    let node = object("v1", "Node", &test.namespace, status);
    let register = Call::post("/api/v1/nodes", &node);
    test.admin.send(&register).await.ok();
    for name in pods {
        let placed = json!({"metadata": {"name": name}, "spec": {"nodeName": test.namespace}});
        let pod = inject(&with(unlabelled_pod(), placed).to_string(), &[]).await;
        create(test, &serde_json::from_str(&pod.success()).unwrap()).await;
        let running = json!({"name": "manager", "state": {"running": {}}});
        let status = json!({"status": {"containerStatuses": [running]}});
        let path = format!("{}/status", test.path("v1", "pods", name));
        let start = Call::merge_patch(&path, &status);
        test.admin.send(&start).await.ok();
    }
    server
}

#[tokio::test]
async fn report_sums_the_pods_that_it_reaches_and_names_the_others() {
    let test = restricted().await;
    let proxy = test.proxy(&[]).await;
    proxy.until_local(&test.apply_config_map("a", "1")).await;
    let _kubelet = start_node(&test, &proxy, &["a", "b", "cut", "refused"]).await;

    let arguments = format!("report -n {} --json", test.namespace);
    let report = in_cluster(&test, &arguments).await.success();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["saved"]["requests"], 2, "{report:#}");
    assert_eq!(list(&report["workloads"]).len(), 2);
    let [cut, refused] = list(&report["unreachable"]) else {
        panic!("{report:#}");
    };
    assert_eq!(cut["pod"], "cut");
    assert!(!cut["error"].to_string().contains("no reply"), "{cut}");
    assert_eq!(refused["error"], r"connection refused\u{1b}[2J");
}

#[tokio::test]
async fn check_asks_a_running_sidecar_and_makes_a_note_if_it_may_not() {
    let mut test = restricted().await;
    let proxy = test.proxy(&[]).await;
    let _kubelet = start_node(&test, &proxy, &["a"]).await;
    let asked = in_cluster(&test, "check pod/a").await;
    assert!(asked.stdout.contains("has had no request"), "{asked:?}");

    test.user = test.plane.new_unprivileged_user();
    let reads = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}]);
    test.grant(&test.user, Some(&test.namespace), reads).await;
    let notes = in_cluster(&test, "check pod/a").await.success();
    assert!(notes.contains("note: pod a could not be asked"), "{notes}");
}

#[tokio::test]
async fn the_report_of_an_observing_workload_gives_the_command_that_enforces() {
    let test = restricted().await;
    store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    in_cluster(&test, "try operator --mode observe --timeout 0")
        .await
        .success();
    let proxy = test.proxy(&["--mode=observe"]).await;
    eventually("a compared answer", async || {
        proxy.send(&test.apply_config_map("a", "1")).await.ok();
        proxy.admin.get("/report").await["compared"] == 1
    })
    .await;
    let _kubelet = start_node(&test, &proxy, &["a", "b", "refused"]).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "operator-1", "uid": "1", "controller": true});
    let change_pods = async |names: &[&str], metadata: &Value| {
        for name in names {
            let patch = json!({"metadata": metadata});
            let call = Call::merge_patch(&test.path("v1", "pods", name), &patch);
            test.admin.send(&call).await.ok();
        }
    };
    let owned = json!({"labels": {"pod-template-hash": "1"}, "ownerReferences": [owner]});
    change_pods(&["a", "b"], &owned).await;

    let report = in_cluster(&test, "report operator --context test")
        .await
        .success();
    assert!(
        report.contains("2 answers compared with the apiserver's, 0 wrong"),
        "{report}"
    );
    assert!(
        report.contains("too early to say") && !report.contains('$'),
        "{report}"
    );
    let steps = Vec::from_iter(
        report
            .lines()
            .filter_map(|line| line.strip_prefix("To enforce sooner: kube-hush ")),
    );
    let [step] = steps[..] else {
        panic!("{report}")
    };
    assert!(step.contains("--context test"), "{step}");
    let pasted = format!(r#""$0" {step} --timeout 0"#);
    let mut shell = tools::isolated_command("sh");
    Process::run(shell.args(["-c", &pasted]).arg(proxy::kube_hush_path()))
        .await
        .success();
    let path = test.path("apps/v1", "deployments", "operator");
    let sidecar =
        test.admin.get(&path).await["spec"]["template"]["spec"]["initContainers"][0].take();
    assert!(list(&sidecar["args"]).contains(&json!("--mode=enforce")));

    let advice = async || in_cluster(&test, "report operator").await.success();
    let set_mode = |mode: Value| json!({"annotations": {"kube-hush/mode": mode}});
    change_pods(&["a", "b"], &set_mode("observe".into())).await;
    assert!(
        advice()
            .await
            .contains("To enforce sooner: set the annotation")
    );

    // Now the pods have their sidecar from the webhook, as far as anyone can tell.
    change_pods(&["a", "b"], &set_mode(Value::Null)).await;
    in_cluster(&test, "try --undo operator").await.success();
    assert!(
        advice()
            .await
            .contains("To enforce sooner: set the annotation")
    );

    change_pods(&["refused"], &owned).await;
    let report = advice().await;
    assert!(
        report.contains("No report from pod") && !report.contains("To enforce"),
        "{report}"
    );
}
