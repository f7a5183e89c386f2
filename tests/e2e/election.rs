//! Two replicas that elect a leader, with client-go's default timings and `--stretch-leases`.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::Value;
use testbed::{Call, Fixture, Process, Proxy, Signal, TcpRelay, Tool, eventually};
use tokio::time::sleep;

use crate::operator::Operator;
use crate::scenarios::{UNHURRIED, busy_plane};
use crate::side::{Way, prepare};

pub const LEASE: Duration = Duration::from_secs(15);
const STRETCH: Duration = Duration::from_secs(20);
/// A standby polls once to see the last write, and once more to see it run out. Each poll comes
/// within 4.4 s.
const DIRECTLY: Duration = LEASE.saturating_add(Duration::from_millis(2 * 4400));
pub const NAME: &str = "site-operator";

#[derive(Clone, Copy, Debug)]
pub enum Program {
    ControllerRuntime,
    ControllerManager,
}

pub struct Pod {
    pub process: Process,
    proxy: Option<Proxy>,
    pub link: TcpRelay,
}

struct Election {
    t: Fixture,
    program: Program,
    way: Way,
    leader: Pod,
}

impl Pod {
    /// Returns once it is a candidate.
    async fn start(t: &Fixture, program: Program, way: Way) -> Self {
        Self::towards(t.plane.address(), STRETCH, t, program, way).await
    }

    pub async fn towards(
        apiserver: SocketAddr,
        stretch: Duration,
        t: &Fixture,
        program: Program,
        way: Way,
    ) -> Self {
        let link = TcpRelay::start(apiserver);
        let flag = format!("--stretch-leases={}s", stretch.as_secs());
        let proxy = match way {
            Way::Direct => None,
            _ => Some(t.proxy_via(&link.url(), &[&flag]).await),
        };
        let kubeconfig = match &proxy {
            Some(proxy) => proxy.kubeconfig_path(),
            None => t.kubeconfig().write(t.dir.path().join("config")),
        };
        let mut command = match program {
            Program::ControllerRuntime => {
                let built = Operator::ControllerRuntime.built().await;
                built.command(&kubeconfig, &t.namespace)
            }
            Program::ControllerManager => {
                let mut command = Tool::KubeControllerManager.command().await;
                // This controller acts only on nodes, of which there are none.
                command.args(["--controllers=ttl", "--secure-port=0"]);
                command.args(["--leader-elect-resource-name", NAME]);
                command.args(["--leader-elect-resource-namespace", &t.namespace]);
                command.arg("--kubeconfig").arg(kubeconfig);
                command
            }
        };
        let process = Process::spawn(&mut command);
        process.wait_for_output("ttempting to acquire leader").await;
        Self {
            process,
            proxy,
            link,
        }
    }

    pub fn leads(&self) -> bool {
        self.process.stderr().contains("uccessfully acquired lease")
            && self.process.exit_status().is_none()
    }

    pub async fn saved(&self, verb: &str) -> usize {
        let metrics = self.proxy.as_ref().unwrap().metrics().await;
        let labels = [("resource", "leases"), ("verb", verb)];
        metrics.count("kube_hush_saved_requests_total", &labels)
    }

    /// The kubelet stops a sidecar after the containers that it serves.
    pub async fn terminate(&self) {
        self.process.signal(Signal::SIGTERM);
        self.process.wait().await;
        if let Some(proxy) = &self.proxy {
            proxy.stop().await.success();
        }
    }
}

impl Election {
    async fn start(program: Program, way: Way) -> Self {
        // A build would starve a running leader of the time to renew.
        for operator in Operator::ALL {
            operator.built().await;
        }
        let _turn = UNHURRIED.lock().await;
        let t = match program {
            Program::ControllerRuntime => {
                prepare(busy_plane().await, Operator::ControllerRuntime).await
            }
            Program::ControllerManager => Fixture::on(busy_plane().await).await,
        };
        let leader = Pod::start(&t, program, way).await;
        eventually("a leader", async || leader.leads()).await;
        Self {
            t,
            program,
            way,
            leader,
        }
    }

    async fn lease(&self) -> Value {
        let path = self.t.path("coordination.k8s.io/v1", "leases", NAME);
        self.t.admin.send(&Call::get(&path)).await.ok()
    }

    /// Returns once both are answered locally, if they have a proxy.
    async fn add_standby(&self) -> Pod {
        let standby = Pod::start(&self.t, self.program, self.way).await;
        if self.way == Way::Proxied {
            eventually("local answers to both", async || {
                assert!(self.leader.leads() && !standby.leads());
                self.leader.saved("update").await > 0
                    && standby.saved("get").await > 0
                    && self.lease().await["spec"]["leaseDurationSeconds"]
                        == (LEASE + STRETCH).as_secs()
            })
            .await;
        }
        standby
    }

    /// The time runs from when `end` has returned. The old leader must be gone before the new leads.
    async fn hand_over(
        &mut self,
        standby: Pod,
        (event, limit): (&str, Duration),
        end: impl AsyncFnOnce(&Pod),
    ) {
        assert!(self.leader.leads() && !standby.leads());
        end(&self.leader).await;
        let start = Instant::now();
        eventually("the standby to lead", async || {
            standby.process.assert_running();
            standby.leads()
        })
        .await;
        assert!(!self.leader.leads(), "two leaders after {event}");
        let (wait, Self { program, way, .. }) = (start.elapsed(), &self);
        println!("{program:?}, {way:?}: a new leader {wait:.1?} after {event}");
        assert!(wait <= limit, "{wait:?} after {event}");
        self.leader = standby;
    }

    fn lease_requests(&self) -> usize {
        let requests = self.t.plane.audit.requests(&self.t.user.name).into_iter();
        requests.filter(|it| it.object.resource == "leases").count()
    }
}

async fn directly(program: Program) {
    let mut election = Election::start(program, Way::Direct).await;
    let standby = election.add_standby().await;
    (election.hand_over(standby, ("a rollout", DIRECTLY), Pod::terminate)).await;
}

async fn stretched(program: Program) {
    let mut election = Election::start(program, Way::Proxied).await;
    let standby = election.add_standby().await;
    // Long enough for a standby that ignored the stretch to take over. Directly, the leader alone
    // would send ten requests.
    let before = election.lease_requests();
    sleep(STRETCH).await;
    let requests = election.lease_requests() - before;
    println!("{program:?}: {requests} requests about the Lease in {STRETCH:?}");
    assert!(requests < 10, "{requests}");
    (election.hand_over(standby, ("a rollout", DIRECTLY), Pod::terminate)).await;

    let standby = election.add_standby().await;
    let crash = async |pod: &Pod| pod.process.kill();
    (election.hand_over(standby, ("a crash", LEASE * 2), crash)).await;

    // The worst way to lose a pod: it runs on, and cannot hand back.
    let standby = election.add_standby().await;
    let lose = async |pod: &Pod| pod.link.go_silent();
    (election.hand_over(standby, ("a lost pod", DIRECTLY + STRETCH), lose)).await;
}

#[tokio::test]
async fn controller_runtime_hands_over_in_time_and_never_has_two_leaders() {
    let program = Program::ControllerRuntime;
    tokio::join!(stretched(program), directly(program));
}

#[tokio::test]
async fn the_controller_manager_hands_over_in_time_and_never_has_two_leaders() {
    let program = Program::ControllerManager;
    tokio::join!(stretched(program), directly(program));
}
