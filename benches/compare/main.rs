//! Measures kube-hush beside the apiserver, HAProxy and `kubectl proxy`, all on loopback.
//! `scripts/bench` builds and starts it; `docs/performance.md` explains the figures.

mod answers;
mod estimate;
mod far_link;
mod footprint;
mod forwards;
mod haproxy;
mod idle;
mod lag;
mod load;
mod replay;
mod stage;
mod streaming_list;
mod streams;
#[allow(dead_code)]
#[path = "../usage/mod.rs"]
mod usage;
mod workload;

use testbed::{ControlPlane, PlaneOptions, audit::EKS_POLICY};

const SECTIONS: [&str; 8] = [
    "idle",
    "estimate",
    "lag",
    "answers",
    "forwards",
    "streams",
    "start",
    "footprint",
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    if let Some(unknown) = chosen
        .iter()
        .find(|word| !SECTIONS.contains(&word.as_str()))
    {
        eprintln!("there is no section {unknown:?}; choose from {SECTIONS:?}");
        std::process::exit(2);
    }
    let wants = |section: &str| chosen.is_empty() || chosen.iter().any(|word| word == section);
    let options = PlaneOptions {
        audit_policy: Some(EKS_POLICY.into()),
        ..Default::default()
    };
    println!("| Measure | kube-hush | Beside | Ratio |\n|---|---|---|---|");
    // It takes over an hour, so it runs only when it is named.
    if chosen.iter().any(|word| word == "idle") {
        idle::measure().await;
    }
    let plane = ControlPlane::start(options).await;
    if wants("estimate") {
        estimate::measure(&plane).await;
    }
    if wants("lag") {
        lag::measure(&plane).await;
    }
    if !SECTIONS[3..].iter().any(|section| wants(section)) {
        return;
    }
    let stage = stage::Stage::set(&plane).await;
    if wants("answers") {
        answers::measure(&stage).await;
    }
    if wants("forwards") {
        forwards::measure(&stage).await;
    }
    if wants("streams") {
        streams::measure(&stage).await;
    }
    if wants("start") {
        streaming_list::measure(&stage).await;
    }
    if wants("footprint") {
        footprint::measure(&stage).await;
    }
}

/// Prints a row of the table.
fn compare(measure: &str, own: f64, other: &str, theirs: f64) {
    let show = |value: f64| {
        if value < 100.0 {
            format!("{value:.1}")
        } else {
            format!("{value:.0}")
        }
    };
    println!(
        "| {measure} | {} | {other}: {} | {:.3}× |",
        show(own),
        show(theirs),
        own / theirs
    );
}

fn report(measure: &str, own: f64) {
    println!("| {measure} | {own:.1} | | |");
}
