//! What an idle operator costs in the audit log, the proxy's own requests included.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::estimate::Runs;
use crate::operator::Operator;
use crate::scenarios::busy_plane;
use crate::side::{Side, Variant, Way};

/// As long as a stretched Lease, so that its renewal is counted. kopf and client-node renew their
/// watches sooner.
const IDLE: Duration = Duration::from_secs(120);
/// A request is local after four sends at most.
const LEARNING_PASSES: usize = 4;
/// They fit into the idle time.
const ESTIMATED_PASSES: usize = 45;

#[derive(Debug)]
struct Cost {
    passes: usize,
    health_checks: usize,
    /// By their sender, verb and resource.
    requests: BTreeMap<String, usize>,
}

impl Cost {
    async fn of(side: &Side) -> Self {
        let requests = || side.t.plane.audit.requests(&side.t.user.name);
        let (earlier_requests, earlier_passes) = (requests().len(), side.passes());
        sleep(IDLE).await;
        side.assert_running();
        let mut cost = Self {
            passes: side.passes() - earlier_passes,
            health_checks: 0,
            requests: BTreeMap::new(),
        };
        for record in &requests()[earlier_requests..] {
            // Managed clusters don't audit these, and there is one for each local renewal of a Lease.
            if record.is_own() && record.uri == "/healthz" {
                cost.health_checks += 1;
                continue;
            }
            let sender = if record.is_own() { "own " } else { "" };
            let name = format!("{sender}{} {}", record.verb, record.object.resource);
            *cost.requests.entry(name).or_default() += 1;
        }
        cost
    }

    fn total(&self) -> usize {
        self.requests.values().sum()
    }

    /// The operator's own requests on its Lease, which default flags always forward.
    fn on_leases(&self) -> usize {
        let mut count = 0;
        for (name, requests) in &self.requests {
            if name.ends_with(" leases") && !name.starts_with("own ") {
                count += requests;
            }
        }
        count
    }
}

async fn idle(operator: Operator) {
    let plane = busy_plane().await;
    let start = async |way| {
        let side = Side::start(plane.clone(), Variant(operator, &[]), way).await;
        side.settle().await;
        side.resync(LEARNING_PASSES).await;
        side
    };
    let sides = join_all([Way::Direct, Way::Proxied, Way::Quiet].map(start)).await;
    let costs = join_all(sides.iter().map(Cost::of));
    let (costs, runs) = tokio::join!(costs, Runs::after(ESTIMATED_PASSES, &sides));
    let [direct, default, quiet] = [0, 1, 2].map(|at| costs[at].total());
    println!("{operator:?}: {direct} directly, {default} by default, {quiet} quietly\n{costs:#?}");

    // An operator that had stalled would be quiet too.
    assert!(costs[0].passes > 0 && direct >= costs[0].passes);
    assert!(costs.iter().all(|it| 10 * it.passes >= 9 * costs[0].passes));
    assert!(
        20 * (default - costs[1].on_leases()) <= direct - costs[0].on_leases(),
        "default flags save less than 95% of what is not on a Lease"
    );
    assert!(20 * quiet <= direct, "all flags save less than 95%");
    runs.assert_foretold(&format!("{operator:?}")).await;
}

#[tokio::test]
async fn controller_runtime() {
    idle(Operator::ControllerRuntime).await;
}

#[tokio::test]
async fn fabric8() {
    idle(Operator::Fabric8).await;
}

#[tokio::test]
async fn kopf() {
    idle(Operator::Kopf).await;
}

#[tokio::test]
async fn client_node() {
    idle(Operator::ClientNode).await;
}
