//! WebSocket and SPDY tunnels. The proxy reads neither, so plain bytes stand for their frames.

use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::json;
use testbed::client::Socket;
use testbed::fixture::object;
use testbed::raw::{read_head, read_until_closed};
use testbed::server::{Outcome, respond};
use testbed::{
    Authority, Call, Fixture, Kubeconfig, Protocol, Proxy, ProxyBuilder, Server, within,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const UPGRADES: [(&str, &str); 2] = [("GET", "websocket"), ("POST", "SPDY/3.1")];

/// Speaks first, echoes, and has a last word once its input has ended.
async fn echo(mut request: Request<Incoming>) -> Outcome {
    let mut reply = respond(101, "text/plain", "");
    for name in ["connection", "upgrade"] {
        reply
            .headers_mut()
            .insert(name, request.headers()[name].clone());
    }
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let (mut from, mut to) = tokio::io::split(TokioIo::new(upgrade.await?));
        to.write_all(b"hello").await?;
        tokio::io::copy(&mut from, &mut to).await?;
        to.write_all(b"goodbye").await?;
        anyhow::Ok(to.shutdown().await?)
    });
    Ok(reply)
}

async fn open_tunnel(proxy: &Proxy, target: &str, upgrade: (&str, &str)) -> Box<dyn Socket> {
    let (method, protocol) = upgrade;
    let token = proxy.kubeconfig.token();
    let request = format!(
        "{method} {target} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
         Connection: Upgrade\r\nUpgrade: {protocol}\r\n\r\n"
    );
    let mut socket = proxy.client.connect().await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let head = read_head(&mut socket).await;
    assert!(head.starts_with("HTTP/1.1 101"), "{head}");
    assert!(head.contains(protocol), "{head}");
    socket
}

async fn expect(socket: &mut (impl AsyncReadExt + Unpin), expected: &[u8]) {
    let mut received = vec![0; expected.len()];
    let read = within("bytes from the tunnel", socket.read_exact(&mut received)).await;
    read.unwrap();
    assert!(received == expected, "other bytes arrived");
}

async fn assert_echoes(socket: &mut Box<dyn Socket>) {
    let sent: Vec<u8> = (0..500_000).map(|at| (at % 251) as u8).collect();
    let (mut from, mut to) = tokio::io::split(socket);
    let write = async {
        to.write_all(&sent).await.unwrap();
        to.flush().await.unwrap();
    };
    tokio::join!(write, expect(&mut from, &sent));
}

#[tokio::test]
async fn exec_and_port_forward_reach_the_kubelet_through_the_apiserver() {
    let t = Fixture::new().await;
    let kubelet = Server::start(&t.plane.ca.loopback_cert(), &[Protocol::Http1], echo);
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.address.port()}},
    }});
    let node = object("v1", "Node", &t.namespace, status);
    t.admin.send(&Call::post("/api/v1/nodes", &node)).await.ok();
    t.service_account("default").await;
    let spec = json!({"spec": {
        "nodeName": t.namespace,
        "containers": [{"name": "main", "image": "example.invalid/app:1"}],
    }});
    let create = Call::post(&t.collection("v1", "pods"), &object("v1", "Pod", "a", spec));
    t.admin.send(&create).await.ok();
    let proxy = t.proxy(&[]).await;

    for action in [
        "exec?command=cat&stdin=true&stdout=true",
        "portforward?ports=80",
    ] {
        for upgrade in UPGRADES {
            let target = format!("{}/{action}", t.path("v1", "pods", "a"));
            let mut socket = open_tunnel(&proxy, &target, upgrade).await;
            expect(&mut socket, b"hello").await;
            assert_echoes(&mut socket).await;
        }
    }

    let absent = Call::get(&format!("{}/exec?stdout=true", t.path("v1", "pods", "b")))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket");
    let reply = proxy.send(&absent).await.forwarded();
    assert_eq!(reply.json()["reason"], "NotFound");
}

/// The apiserver closes both ways at once, so a stand-in takes its place.
#[tokio::test]
async fn a_quiet_tunnel_stays_open_and_output_follows_the_end_of_input() {
    let ca = Authority::new("stand-in");
    let protocols = [Protocol::Http2, Protocol::Http1];
    let server = Server::start(&ca.loopback_cert(), &protocols, echo);
    let proxy = ProxyBuilder::new(&Kubeconfig::new(&server.url(), &ca.cert(), "token"))
        .flags(&["--link-timeout", "3s", "--header-timeout", "3s"])
        .start()
        .await;
    let mut sockets = Vec::new();
    for upgrade in UPGRADES {
        sockets.push(open_tunnel(&proxy, "/api/v1/namespaces/a/pods/a/exec", upgrade).await);
    }

    tokio::time::sleep(Duration::from_secs(5)).await;

    for mut socket in sockets {
        expect(&mut socket, b"hello").await;
        assert_echoes(&mut socket).await;
        socket.shutdown().await.unwrap();
        assert_eq!(read_until_closed(&mut socket).await, b"goodbye");
    }
}
