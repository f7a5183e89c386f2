//! Exchanges in which the server speaks before the caller has sent its body.
//!
//! The apiserver passes these on to a pod or an aggregated API, so a stand-in plays that part.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use testbed::server::Outcome;
use testbed::{Authority, Kubeconfig, Protocol, Proxy, ProxyBuilder, Server, within};
use tokio::sync::oneshot;

const PROTOCOLS: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];

async fn greet_and_echo(request: Request<Incoming>) -> Outcome {
    let greeting = stream::iter([Ok(Frame::data(Bytes::from("hello")))]);
    let body = StreamBody::new(greeting.chain(BodyStream::new(request.into_body())));
    Ok(Response::new(body.map_err(Into::into).boxed_unsync()))
}

async fn converse(proxy: &Proxy, protocol: Protocol, path: &str) {
    let (say, said) = oneshot::channel::<Bytes>();
    let body = StreamBody::new(stream::once(said).map(|said| said.map(Frame::data)));
    let request = Request::post(format!("https://localhost{path}"))
        .header(
            "authorization",
            format!("Bearer {}", proxy.kubeconfig.token()),
        )
        .body(body)
        .unwrap();
    let socket = proxy.client.with_protocol(protocol).connect().await;
    let socket = TokioIo::new(socket.unwrap());
    let reply = if protocol == Protocol::Http1 {
        let (mut sender, connection) = http1::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        sender.send_request(request).await
    } else {
        let handshake = http2::handshake(TokioExecutor::new(), socket);
        let (mut sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        sender.send_request(request).await
    };
    let mut reply = reply.unwrap().into_body();
    let greeting = reply.frame().await.unwrap().unwrap();
    assert_eq!(greeting.into_data().unwrap(), "hello");
    say.send("answer".into()).unwrap();
    assert_eq!(reply.collect().await.unwrap().to_bytes(), "answer");
}

#[tokio::test]
async fn the_server_may_speak_before_a_body_of_unknown_length_begins() {
    let ca = Authority::new("stand-in");
    for upstream in PROTOCOLS {
        let server = Server::start(&ca.loopback_cert(), &[upstream], greet_and_echo);
        let kubeconfig = Kubeconfig::new(&server.url(), &ca.cert(), "token");
        let proxy = ProxyBuilder::new(&kubeconfig).start().await;
        for path in [
            "/api/v1/namespaces/a/pods/b/proxy/chat",
            "/api/v1/nodes/a/proxy",
            "/apis/example.com/v1/namespaces/a/machines/b/console",
            "/chat",
        ] {
            for protocol in PROTOCOLS {
                let what = format!("{path}, from {protocol:?} to {upstream:?}");
                within(&what, converse(&proxy, protocol, path)).await;
            }
        }
    }
}
