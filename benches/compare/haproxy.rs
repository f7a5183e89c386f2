//! HAProxy on one thread: the yardstick, and the fast upstream.

use std::net::SocketAddr;

use serde_json::Value;
use testbed::{Fixture, Port, Process, eventually, tools::isolated_command};

use crate::load::Target;

const TLS_UPSTREAM: &str = "ssl verify none alpn h2 ciphersuites TLS_AES_128_GCM_SHA256";

pub struct Haproxy {
    pub target: Target,
    pub address: SocketAddr,
    _process: (Process, Port),
}

impl Haproxy {
    /// Reads each request's body, and answers with `reply`.
    pub async fn fixed(t: &Fixture, reply: &[u8]) -> Self {
        let reply = t.write("fixed.json", reply);
        Self::start(
            t,
            &format!(
                "option http-buffer-request\n{}",
                respond("file", &reply.to_string_lossy())
            ),
        )
        .await
    }

    pub async fn relay(t: &Fixture, upstream: SocketAddr) -> Self {
        // h2load takes a reply without a reason phrase for a failure, and HTTP/2 has none to relay.
        let reason = "http-response set-status 200 reason OK if { status 200 }";
        Self::start(
            t,
            &format!("{reason}\nserver upstream {upstream} {TLS_UPSTREAM}"),
        )
        .await
    }

    /// Stands in front of the apiserver, and takes over the requests that have an `x-reply`. `fixed`
    /// gets `object` under the name that was asked for, and `changed` gets it with a rising version.
    /// `list`, `huge`, `watch` and `initial-events` go to `replay`.
    pub async fn upstream(t: &Fixture, object: &[u8], replay: SocketAddr) -> Self {
        let mut object: Value = serde_json::from_slice(object).unwrap();
        object["metadata"]["name"] = "%[path,field(-1,/)]".into();
        let fixed = t.write("named.json", object.to_string());
        object["metadata"]["resourceVersion"] = "1000000%rt".into();
        object["metadata"]["labels"]["app"] = "%rt".into();
        let changed = t.write("changed.json", object.to_string());
        let rules = format!(
            "option http-buffer-request
            {} if {{ hdr(x-reply) fixed }}
            {} if {{ hdr(x-reply) changed }}
            use_backend replay if {{ hdr(x-reply) list huge watch initial-events }}
            server apiserver {} {TLS_UPSTREAM}
            backend replay
            server replay {replay}",
            respond("lf-file", &fixed.to_string_lossy()),
            respond("lf-file", &changed.to_string_lossy()),
            t.plane.address(),
        );
        Self::start(t, &rules).await
    }

    async fn start(t: &Fixture, rules: &str) -> Self {
        let (port, pair) = (Port::reserve(), t.plane.ca.loopback_cert());
        let address = port.address();
        let certificate = t.write(&format!("{}.pem", port.number), pair.cert + &pair.key);
        let config = format!(
            "global
            nbthread 1
            maxconn 256
            ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
            defaults
            mode http
            http-reuse always
            timeout connect 5s
            timeout client 1h
            timeout server 1h
            listen main
            bind {address} ssl crt {} alpn h2,http/1.1
            {rules}\n",
            certificate.display(),
        );
        let config = t.write(&format!("{}.cfg", port.number), config);
        let process = Process::spawn(isolated_command("haproxy").arg("-db").arg("-f").arg(config));
        wait_until_listening(&process, address).await;
        let target = Target {
            url: format!("https://{address}"),
            token: t.user.token.clone(),
            pid: process.pid(),
            requests: 0,
        };
        Self {
            target,
            address,
            _process: (process, port),
        }
    }
}

fn respond(kind: &str, file: &str) -> String {
    format!("http-request return status 200 content-type application/json {kind} {file}")
}

pub async fn wait_until_listening(process: &Process, address: SocketAddr) {
    eventually("a relay to listen", async || {
        process.assert_running();
        tokio::net::TcpStream::connect(address).await.is_ok()
    })
    .await;
}
