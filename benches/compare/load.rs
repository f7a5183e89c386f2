//! Putting load on a server with h2load.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use testbed::{Call, Fixture, Protocol, tools::isolated_command};

use crate::usage::{cpu_seconds, median};

pub const ROUNDS: usize = 5;

/// A server under load. `pid` is the process whose CPU time counts.
pub struct Target {
    pub url: String,
    pub token: String,
    pub pid: u32,
    pub requests: usize,
}

#[derive(Clone)]
pub struct Load {
    /// Sent in turn.
    pub paths: Vec<String>,
    /// With `:method`, if that is not GET.
    pub headers: Vec<String>,
    pub body: Option<PathBuf>,
    /// Tells the stand-in upstream what to reply.
    pub reply: &'static str,
    pub protocol: Protocol,
    pub connections: usize,
    /// How many requests are in flight on each connection, with HTTP/2.
    pub streams: usize,
    /// Requests a second on each connection. `None` sends them as fast as they are answered.
    pub rate: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Rates {
    pub per_second: f64,
    pub per_cpu_second: f64,
}

impl Load {
    /// Repeats `call` on one HTTP/2 connection.
    pub fn of(t: &Fixture, call: &Call) -> Self {
        let headers = call
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
        let file = format!("{}.body", call.method);
        Self {
            paths: vec![call.target.clone()],
            headers: headers
                .chain([format!(":method: {}", call.method)])
                .collect(),
            body: (!call.body.is_empty()).then(|| t.write(&file, &call.body)),
            reply: "real",
            protocol: Protocol::Http2,
            connections: 1,
            streams: 1,
            rate: None,
        }
    }

    pub fn replied(self, reply: &'static str) -> Self {
        Self { reply, ..self }
    }

    /// What each request took in µs, the shortest first.
    pub async fn times(&self, target: &Target) -> Vec<f64> {
        let log = tempfile::NamedTempFile::new().unwrap();
        self.run_logged(target, Some(log.path())).await;
        let log = std::fs::read_to_string(log).unwrap();
        let last_column = |line: &str| line.rsplit('\t').next().unwrap().parse().unwrap();
        let mut times: Vec<f64> = log.lines().map(last_column).collect();
        times.sort_by(f64::total_cmp);
        times
    }

    /// Medians over rounds in which the targets take turns, after one round to warm up.
    pub async fn interleaved<const N: usize>(&self, targets: [&Target; N]) -> [Rates; N] {
        let mut samples = [(); N].map(|()| Vec::new());
        for _ in 0..=ROUNDS {
            for (target, samples) in targets.iter().zip(&mut samples) {
                samples.push(self.run(target).await);
            }
        }
        samples.map(|samples| Rates::median(&samples[1..]))
    }

    pub async fn run(&self, target: &Target) -> Rates {
        self.run_logged(target, None).await
    }

    async fn run_logged(&self, target: &Target, log: Option<&Path>) -> Rates {
        let urls = tempfile::NamedTempFile::new().unwrap();
        let lines: String = self
            .paths
            .iter()
            .map(|path| format!("{}{path}\n", target.url))
            .collect();
        std::fs::write(&urls, lines).unwrap();
        let mut command = isolated_command("h2load");
        command
            .arg(format!("--requests={}", target.requests))
            .arg(format!("--clients={}", self.connections))
            .arg(format!("--max-concurrent-streams={}", self.streams))
            .args(self.rate.map(|rate| format!("--rps={rate}")));
        command.arg("--input-file").arg(urls.path());
        // One cipher for all, or the comparison would be of their preferences.
        command.arg("--tls13-ciphers=TLS_AES_128_GCM_SHA256");
        command.args([
            "-H",
            &format!("authorization: Bearer {}", target.token),
            "-H",
            &format!("x-reply: {}", self.reply),
        ]);
        if self.protocol == Protocol::Http1 || target.url.starts_with("http:") {
            command.arg("--h1");
        }
        command.args(self.headers.iter().flat_map(|header| ["-H", header]));
        command.args(
            self.body
                .iter()
                .map(|body| format!("--data={}", body.display())),
        );
        command.args(log.map(|log| format!("--log-file={}", log.display())));
        let (cpu, started) = (cpu_seconds(target.pid), Instant::now());
        let output = tokio::process::Command::from(command)
            .kill_on_drop(true)
            .output()
            .await
            .unwrap();
        let (cpu, elapsed) = (
            cpu_seconds(target.pid) - cpu,
            started.elapsed().as_secs_f64(),
        );
        let output = String::from_utf8_lossy(&output.stdout);
        let requests = target.requests;
        let all_succeeded = output.contains(&format!(" {requests} succeeded"))
            && output.contains(&format!(" {requests} 2xx"));
        assert!(
            all_succeeded,
            "requests to {} failed:\n{output}",
            target.url
        );
        Rates {
            per_second: requests as f64 / elapsed,
            per_cpu_second: requests as f64 / cpu,
        }
    }
}

impl Rates {
    pub fn median(samples: &[Self]) -> Self {
        Self {
            per_second: median(samples.iter().map(|rates| rates.per_second).collect()),
            per_cpu_second: median(samples.iter().map(|rates| rates.per_cpu_second).collect()),
        }
    }
}

impl Target {
    pub fn with_requests(&self, requests: usize) -> Self {
        Self {
            url: self.url.clone(),
            token: self.token.clone(),
            pid: self.pid,
            requests,
        }
    }
}

impl From<&testbed::Proxy> for Target {
    fn from(proxy: &testbed::Proxy) -> Self {
        let (url, token) = (
            proxy.kubeconfig.server().into(),
            proxy.kubeconfig.token().into(),
        );
        Self {
            url,
            token,
            pid: proxy.process.pid(),
            requests: 0,
        }
    }
}
