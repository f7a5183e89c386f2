//! client-go's election with a stretch of 2 minutes, where an outage meets an admin or a restore.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use testbed::{Call, ControlPlane, Fixture, PlaneOptions, Signal, TcpRelay, eventually};
use tokio::time::sleep;

use crate::election::{LEASE, NAME, Pod, Program};
use crate::scenarios::{UNHURRIED, busy_plane};
use crate::side::Way;

const STRETCH: Duration = Duration::from_secs(120);

struct Replicas {
    t: Fixture,
    leader: Pod,
    standby: Pod,
}

async fn pod(t: &Fixture, apiserver: SocketAddr, way: Way) -> Pod {
    Pod::towards(apiserver, STRETCH, t, Program::ControllerManager, way).await
}

impl Replicas {
    /// Returns once the leader, which talks to `apiserver`, is answered locally.
    async fn start(plane: Arc<ControlPlane>, apiserver: SocketAddr, standby: Way) -> Self {
        let _turn = UNHURRIED.lock().await;
        let t = Fixture::on(plane).await;
        let leader = pod(&t, apiserver, Way::Proxied).await;
        eventually("a leader", async || leader.leads()).await;
        let standby = pod(&t, t.plane.address(), standby).await;
        let replicas = Self { t, leader, standby };
        replicas.until_stretched().await;
        replicas
    }

    async fn on_busy_plane(standby: Way) -> Self {
        let plane = busy_plane().await;
        Self::start(plane.clone(), plane.address(), standby).await
    }

    async fn until_stretched(&self) {
        let saved = self.leader.saved("update").await;
        eventually("a local renewal", async || {
            let lease = self.t.admin.get(&self.path()).await;
            self.leader.saved("update").await > saved
                && lease["spec"]["leaseDurationSeconds"] == (LEASE + STRETCH).as_secs()
        })
        .await;
    }

    fn path(&self) -> String {
        self.t.path("coordination.k8s.io/v1", "leases", NAME)
    }

    async fn until_succeeded(&self) {
        eventually("the standby to lead", async || self.standby.leads()).await;
        assert!(!self.leader.leads(), "two leaders");
    }

    /// An admin who has waited for the Lease's own duration may count on the leader being gone.
    async fn delete_the_lease_in_due_time(&self) {
        sleep(LEASE).await;
        self.t.admin.send(&Call::delete(&self.path())).await.ok();
        self.until_succeeded().await;
    }
}

#[tokio::test]
async fn a_leader_whose_link_is_silent_is_gone_when_an_admin_deletes_its_lease() {
    let replicas = Replicas::on_busy_plane(Way::Proxied).await;
    replicas.leader.link.go_silent();
    replicas.delete_the_lease_in_due_time().await;
}

#[tokio::test]
async fn a_leader_whose_apiserver_has_lost_etcd_is_gone_when_an_admin_deletes_its_lease() {
    let turn = UNHURRIED.lock().await;
    let plane = ControlPlane::start(PlaneOptions::default()).await;
    let etcd = TcpRelay::start(plane.etcd_address());
    let peer = plane.start_peer(etcd.address(), &[]).await;
    drop(turn);
    let replicas = Replicas::start(plane, peer.address(), Way::Proxied).await;
    etcd.go_silent();
    replicas.delete_the_lease_in_due_time().await;
}

#[tokio::test]
async fn a_restore_to_before_the_stretch_makes_no_second_leader() {
    let turn = UNHURRIED.lock().await;
    let options = PlaneOptions {
        relay_etcd: true,
        ..Default::default()
    };
    let plane = ControlPlane::start(options).await;
    drop(turn);
    let replicas = Replicas::start(plane.clone(), plane.address(), Way::Direct).await;
    // During a pause the Lease is handed back, so the snapshot has it with its own duration.
    replicas.leader.process.signal(Signal::SIGSTOP);
    eventually("a hand-back", async || {
        let lease = replicas.t.admin.get(&replicas.path()).await;
        lease["spec"]["leaseDurationSeconds"] == LEASE.as_secs()
    })
    .await;
    let snapshot = plane.snapshot_etcd().await;
    replicas.leader.process.signal(Signal::SIGCONT);
    replicas.until_stretched().await;

    // Nobody restores etcd between two renewals.
    plane.etcd_link().go_silent();
    sleep(Duration::from_secs(4)).await;
    plane.etcd_link().cut();
    plane.etcd_link().refuse().await;
    let reconnect = async {
        sleep(Duration::from_secs(1)).await;
        plane.etcd_link().resume();
    };
    tokio::join!(plane.restore_etcd_under_apiserver(&snapshot), reconnect);
    let end = Instant::now() + 3 * LEASE;
    while Instant::now() < end {
        assert!(
            !(replicas.standby.leads() && replicas.leader.leads()),
            "two leaders"
        );
        sleep(Duration::from_millis(100)).await;
    }
    eventually("a leader", async || {
        replicas.standby.leads() || replicas.leader.leads()
    })
    .await;
}

#[tokio::test]
async fn after_an_outage_the_standby_does_not_wait_for_the_stretch() {
    let replicas = Replicas::on_busy_plane(Way::Proxied).await;
    let links = [&replicas.leader.link, &replicas.standby.link];
    for link in links {
        link.refuse().await;
        link.cut();
    }
    sleep(Duration::from_secs(20)).await;
    links.iter().for_each(|link| link.resume());
    let start = Instant::now();
    replicas.until_succeeded().await;
    println!("a leader {:.1?} after an outage of 20 s", start.elapsed());
    // Directly there may be a leader at once.
    assert!(start.elapsed() <= LEASE);
}

#[tokio::test]
async fn a_leader_that_pauses_gets_no_conflict() {
    let replicas = Replicas::on_busy_plane(Way::Proxied).await;
    replicas.leader.process.signal(Signal::SIGSTOP);
    sleep(Duration::from_secs(7)).await;
    replicas.leader.process.signal(Signal::SIGCONT);
    replicas.until_stretched().await;
    let requests = replicas.t.plane.audit.requests(&replicas.t.user.name);
    assert!(
        requests
            .iter()
            .all(|it| it.object.resource != "leases" || it.response.code != 409)
    );
    assert!(replicas.leader.leads() && !replicas.standby.leads());
}

#[tokio::test]
async fn a_rollout_removes_the_sidecar_and_adds_it_again() {
    let replicas = Replicas::on_busy_plane(Way::Direct).await;
    // Long enough for a standby that ignored the stretch to take over.
    sleep(2 * LEASE).await;
    assert!(!replicas.standby.leads());
    replicas.leader.terminate().await;
    replicas.until_succeeded().await;

    let Replicas {
        t, standby: leader, ..
    } = replicas;
    let standby = pod(&t, t.plane.address(), Way::Proxied).await;
    let replicas = Replicas { t, leader, standby };
    replicas.leader.terminate().await;
    replicas.until_succeeded().await;
}
