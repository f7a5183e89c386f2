//! Lists and watches, which the proxy inspects as they pass and HAProxy does not.

use std::{
    io::{BufRead, BufReader},
    process::{Child, ChildStdout, Stdio},
    sync::atomic::{AtomicBool, Ordering},
};

use testbed::{Call, Protocol, Proxy, eventually, tools::isolated_command};

use crate::{
    answers::apiserver,
    compare,
    load::{Load, ROUNDS, Target},
    replay::{EVENTS_A_BURST, FIRST_VERSION, Feed},
    stage::{PROTOCOLS, PROVEN, Stage},
    usage::{cpu_seconds, median},
};

const LISTS: usize = 100;

pub async fn measure(stage: &Stage) {
    let proxy = stage.proxy(&[]).await;
    // The preset would replay a list that names no version.
    let list = Load::of(
        &stage.t,
        &Call::get(&stage.collection()).query("resourceVersion=0"),
    );
    let (own, relay) = (Target::from(&proxy), &stage.relay.target);
    for (protocol, name) in PROTOCOLS {
        let load = Load {
            protocol,
            ..list.clone()
        }
        .replied("list");
        let rates = load
            .interleaved([&own.with_requests(LISTS), &relay.with_requests(LISTS)])
            .await;
        let [ours, theirs] =
            rates.map(|it| it.per_cpu_second * stage.recordings.list_bytes as f64 / 1e6);
        compare(
            &format!("List MB relayed per CPU second, {name}"),
            ours,
            "HAProxy",
            theirs,
        );
    }
    answers_beside(stage, &proxy, list.replied("huge")).await;
    for (protocol, name) in PROTOCOLS {
        let [ours, theirs] = events(stage, &stage.proxy(&[]).await, protocol).await;
        compare(
            &format!("Events through a joined watch per CPU second, {name}"),
            ours,
            "HAProxy",
            theirs,
        );
    }
}

async fn answers_beside(stage: &Stage, proxy: &Proxy, huge: Load) {
    let (own, is_done) = (Target::from(proxy), AtomicBool::new(false));
    // A write after a pause is forwarded once.
    crate::workload::prove(proxy, &stage.applies).await;
    let saved = proxy.metrics().await.saved();
    let relaying = async {
        while !is_done.load(Ordering::Relaxed) {
            huge.run(&own.with_requests(1)).await;
        }
    };
    let answering = async {
        let times = stage.applies.times(&own.with_requests(50 * PROVEN)).await;
        is_done.store(true, Ordering::Relaxed);
        times
    };
    let ((), times) = tokio::join!(relaying, answering);
    // Were they not still proven, the lists would have passed uninspected.
    assert_eq!(proxy.metrics().await.saved(), saved + times.len());
    let real = median(stage.applies.times(&apiserver(&stage.t)).await);
    let measure = "A local answer's 99th percentile in µs, while 100 MB lists are relayed";
    compare(
        measure,
        times[times.len() * 99 / 100],
        "the apiserver's median",
        real,
    );
}

/// Per CPU second: the proxy's, and HAProxy's.
async fn events(stage: &Stage, proxy: &Proxy, protocol: Protocol) -> [f64; 2] {
    let watch = |seconds| {
        format!(
            "{}?watch=true&resourceVersion={FIRST_VERSION}&timeoutSeconds={seconds}",
            stage.collection()
        )
    };
    proxy
        .send(&Call::get(&watch(1)).header("x-reply", "watch"))
        .await;
    let saved = proxy.metrics().await.saved();
    let targets = [Target::from(proxy), stage.relay.target.with_requests(0)];
    let mut sides = targets.map(|target| {
        let reader = Reader::start(&target, &watch(600), protocol);
        (target.pid, reader, stage.recordings.next_feed(), Vec::new())
    });
    eventually("the watch to be joined", async || {
        proxy.metrics().await.saved() > saved
    })
    .await;
    for _ in 0..=ROUNDS {
        for (pid, reader, feed, rates) in &mut sides {
            let before = cpu_seconds(*pid);
            reader.take_burst(feed);
            rates.push(EVENTS_A_BURST as f64 / (cpu_seconds(*pid) - before));
        }
    }
    sides.map(|(.., rates)| median(rates[1..].into()))
}

/// curl, since h2load cannot keep a watch open between rounds.
struct Reader(Child, BufReader<ChildStdout>);

impl Reader {
    fn start(target: &Target, path: &str, protocol: Protocol) -> Self {
        let mut curl = isolated_command("curl");
        curl.args([
            "--silent",
            "--insecure",
            "--no-buffer",
            "--tls13-ciphers",
            "TLS_AES_128_GCM_SHA256",
        ])
        .arg(if protocol == Protocol::Http1 {
            "--http1.1"
        } else {
            "--http2"
        })
        .args([
            "--header",
            "x-reply: watch",
            "--header",
            "accept:",
            "--header",
            "user-agent:",
            "--oauth2-bearer",
            &target.token,
        ])
        .arg(format!("{}{path}", target.url));
        let mut child = curl.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        Self(child, lines)
    }

    fn take_burst(&mut self, feed: &mut Feed) {
        let burst = feed.next_burst();
        std::thread::scope(|scope| {
            scope.spawn(|| feed.send(&burst));
            for _ in 0..EVENTS_A_BURST {
                assert!(self.1.skip_until(b'\n').unwrap() > 0, "the watch has ended");
            }
        });
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
