//! Runs two pairs of controller-runtime replicas on a real node with the quiet preset, under drift,
//! apiserver restarts and token rotations. One pair's sidecars are also killed, and the other's live
//! throughout, so that their memory can be watched. `scripts/soak` builds and starts it.

// It uses a part of what the end-to-end tests do.
#![allow(dead_code)]

mod leaders;
#[path = "../../tests/e2e/node/machine.rs"]
mod machine;
#[path = "../../tests/e2e/operator.rs"]
mod operator;
mod pair;
#[path = "../../tests/e2e/node/space.rs"]
mod space;
#[path = "../../tests/e2e/toolchain.rs"]
mod toolchain;
#[path = "../usage/mod.rs"]
mod usage;
#[path = "../../tests/e2e/node/workloads.rs"]
mod workloads;

use std::time::Duration;

use leaders::Terms;
use machine::Node;
use pair::Pair;
use tokio::time::{Instant, sleep, sleep_until};
use usage::median;

// No two share a factor, so the faults meet in ever new ways.
const RESTART_EVERY: Duration = Duration::from_secs(487);
const ROTATE_EVERY: Duration = Duration::from_secs(293);
const KILL_EVERY: Duration = Duration::from_secs(401);
const SAMPLE_EVERY: Duration = Duration::from_secs(10);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let length = std::env::args().skip(1).find(|word| word != "--bench");
    let length = humantime::parse_duration(length.as_deref().unwrap_or("1h"))
        .expect("a duration such as 1h");
    let node = Node::shared().await;
    let (killed, spared) = tokio::join!(Pair::start("killed"), Pair::start("spared"));
    let (sidecars, end) = (spared.sidecars().await, Instant::now() + length);
    let (mut terms, mut samples) = (Terms::default(), Vec::new());
    let (restarts, rotations, kills, _, one, other) = tokio::join!(
        every(RESTART_EVERY, end, async || node
            .restart("kube-apiserver")
            .await),
        every(ROTATE_EVERY, end, async || node.restart("kubelet").await),
        every(KILL_EVERY, end, async || killed
            .kill_leaders_sidecar()
            .await),
        every(SAMPLE_EVERY, end, async || {
            terms.read(&node.dir);
            samples.push(spared.usage(&sidecars).await);
        }),
        killed.drift_until(end),
        spared.drift_until(end),
    );
    println!(
        "{restarts} apiserver restarts, {rotations} rotations and {kills} kills of the leader's sidecar"
    );
    terms.read(&node.dir);
    for (pair, (repairs, slowest)) in [(&killed, one), (&spared, other)] {
        let leaders = terms.assert_one_at_a_time(pair.name());
        println!(
            "{}: {repairs} changes, none lost, the slowest in {slowest:.0?}; {leaders} leaders, one at a time",
            pair.name()
        );
    }
    let [saved, forwarded] = spared.requests().await;
    println!("spared: {saved} requests saved and {forwarded} forwarded");
    assert!(
        saved > forwarded,
        "too little was answered locally to prove anything"
    );
    assert_flat(&samples);
}

/// Returns how often it acted.
async fn every(period: Duration, end: Instant, mut act: impl AsyncFnMut()) -> usize {
    let mut count = 0;
    while Instant::now() + period < end {
        sleep(period).await;
        act().await;
        count += 1;
    }
    sleep_until(end).await;
    count
}

fn assert_flat(samples: &[pair::Usage]) {
    let last = samples.last().expect("a longer run");
    println!(
        "peak MiB: {:.1}; tokens handed out: {}",
        last.peak_mebibytes, last.tokens
    );
    let mebibytes: Vec<_> = samples.iter().map(|it| it.mebibytes).collect();
    let open_files: Vec<_> = samples.iter().map(|it| it.open_files).collect();
    for (what, figures, slack) in [("MiB", mebibytes, 1.0), ("open files", open_files, 8.0)] {
        let quarter = |at: usize| &figures[at * figures.len() / 4..(at + 1) * figures.len() / 4];
        let quarters = [0, 1, 2, 3].map(|at| median(quarter(at).into()));
        println!("median {what} by quarter: {quarters:.1?}");
        assert!(quarters[3] <= quarters[1] + slack, "{what} kept growing");
    }
}
