//! What every operator lives through.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use testbed::audit::WRITES_POLICY;
use testbed::{ControlPlane, PlaneOptions, Signal};
use tokio::sync::{Mutex, OnceCell};

use crate::operator::Operator::{self, ClientNode, ControllerRuntime, Fabric8, Kopf};
use crate::pair::Pair;
use crate::side::{HTTP1, NO_ELECTION, Variant};
use crate::site;

type SharedPlane = OnceCell<Arc<ControlPlane>>;

static BUSY_PLANE: SharedPlane = SharedPlane::const_new();
/// A watch can resume only from the last 100 events of its kind, or the last 75 s. Beside busier
/// tests, chance would decide which operator lists again after a long outage.
static QUIET_PLANE: SharedPlane = SharedPlane::const_new();

/// Operators start one by one. The tests that end early hold this to start theirs, so that they
/// don't all queue ahead of those that decide how long the suite takes.
pub static UNHURRIED: Mutex<()> = Mutex::const_new(());

async fn new_plane() -> Arc<ControlPlane> {
    let options = PlaneOptions {
        audit_policy: Some(WRITES_POLICY.into()),
        ..Default::default()
    };
    let plane = ControlPlane::start(options).await;
    site::install_kind(&plane).await;
    plane
}

pub async fn busy_plane() -> Arc<ControlPlane> {
    BUSY_PLANE.get_or_init(new_plane).await.clone()
}

async fn short_faults(variant: Variant) {
    // client-go waits longer after each fault, which makes its tests long ones.
    let turn = match variant.0 {
        ControllerRuntime => None,
        _ => Some(UNHURRIED.lock().await),
    };
    let mut pair = Pair::start(busy_plane().await, variant).await;
    drop(turn);
    pair.drift().await;
    pair.assert_recover_from("drift").await;
    pair.outage(Duration::from_secs(3)).await;
    pair.assert_recover_from("an outage of 3 s").await;
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        pair.restart_proxy(signal).await;
        pair.assert_recover_from(&format!("a restart by {signal}"))
            .await;
    }
}

async fn long_outage(variant: Variant) {
    let plane = QUIET_PLANE.get_or_init(new_plane).await.clone();
    let mut pair = Pair::start(plane, variant).await;
    pair.outage(Duration::from_secs(90)).await;
    pair.assert_recover_from("an outage of 90 s").await;
}

macro_rules! cases {
    ($scenario:ident { $($name:ident: $variant:expr,)* }) => {
        mod $scenario {
            use super::*;
            $(
                #[tokio::test]
                async fn $name() {
                    $scenario($variant).await;
                }
            )*
        }
    };
}

cases!(long_outage {
    controller_runtime_http1: Variant(ControllerRuntime, &[NO_ELECTION, HTTP1]),
    controller_runtime_http2: Variant(ControllerRuntime, &[NO_ELECTION]),
    fabric8: Variant(Fabric8, &[]),
    kopf: Variant(Kopf, &[]),
    client_node_http1: Variant(ClientNode, &[HTTP1]),
    client_node_http2: Variant(ClientNode, &[]),
});

cases!(short_faults {
    controller_runtime_http1: Variant(ControllerRuntime, &[HTTP1]),
    controller_runtime_http2: Variant(ControllerRuntime, &[]),
    fabric8: Variant(Fabric8, &[]),
    kopf: Variant(Kopf, &[]),
    client_node_http1: Variant(ClientNode, &[HTTP1]),
    client_node_http2: Variant(ClientNode, &[]),
});

/// Its lease expires, and another may lead by then. The proxy must not hide that.
#[tokio::test]
async fn a_leader_exits_in_a_long_outage_as_it_does_directly() {
    let pair = Pair::start(busy_plane().await, Variant(ControllerRuntime, &[])).await;
    pair.cut_off().await;
    for side in pair.sides() {
        let finished = side.operator.wait().await;
        assert_eq!(finished.status.code(), Some(1));
        assert!(
            finished.stderr.contains("leader election lost"),
            "{}",
            finished.stderr
        );
    }
}

/// A new apiserver can resume no watch, so here every operator has to list again.
#[tokio::test]
async fn every_operator_recovers_from_a_crash_of_the_apiserver() {
    let plane = new_plane().await;
    let start = async |operator| {
        let _turn = UNHURRIED.lock().await;
        Pair::start(plane.clone(), Variant(operator, &[NO_ELECTION])).await
    };
    let mut pairs = join_all(Operator::ALL.map(start)).await;

    plane.stop_apiserver();
    // As a load balancer would, the links wait until it is ready. What a starting apiserver
    // refuses differs from one moment to the next, and so between the two of a pair.
    join_all(pairs.iter().map(Pair::cut_off)).await;
    plane.start_apiserver().await;
    site::install_kind(&plane).await;
    join_all(pairs.iter().map(Pair::drift)).await;
    pairs.iter().for_each(Pair::reconnect);

    let recover = async |(pair, operator): (&mut Pair, Operator)| {
        pair.assert_recover_from(&format!("a crash under {operator:?}"))
            .await;
    };
    join_all(pairs.iter_mut().zip(Operator::ALL).map(recover)).await;
}
