//! Two replicas of the operator, and what is done to them.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    space::Space,
    workloads::{in_template, manager, operator, with},
};

/// A stretched Lease, and the kubelet's longest back-off. A swallowed repair would last for hours.
const PATIENCE: Duration = Duration::from_secs(135 + 300 + 60);

/// Whether the children and the status are what the Site asks for. A change to the Site reaches the
/// operator only as an event, so a lost one shows here too.
const IS_REALISED: &str = r#"kubectl get site/blog configmap/blog service/blog deployment/blog -o json | jq -e '.items as [$site, $map, $service, $deployment]
    | $site.status.observedGeneration == $site.metadata.generation and $map.data["index.html"] == $site.spec.content
    and $service.spec.ports[0].targetPort == $site.spec.port and $deployment.spec.template.spec.containers[0].image != "drifted"'"#;

pub struct Pair(Space);

/// The larger of the two sidecars' figures.
pub struct Usage {
    pub mebibytes: f64,
    pub peak_mebibytes: f64,
    pub open_files: f64,
    pub tokens: f64,
}

impl Pair {
    pub async fn start(name: &'static str) -> Self {
        let mut space = Space::restricted(name).await;
        space.patience = PATIENCE;
        let quiet = json!({"metadata": {"annotations": {"kube-hush/preset": "quiet", "kube-hush/stretch-leases": "2m"}}});
        let mut pair = with(
            in_template(operator("pair"), quiet),
            json!({"spec": {"replicas": 2}}),
        );
        manager(&mut pair)["env"][2]["value"] = "true".into();
        space.apply_injected(&[pair]).await;
        space.rolled_out("pair").await;
        space.until(IS_REALISED).await;
        Self(space)
    }

    pub fn name(&self) -> &str {
        self.0.name
    }

    /// Returns how many changes the operator has followed, and the longest that one took.
    pub async fn drift_until(&self, end: Instant) -> (usize, Duration) {
        let (mut rng, mut count, mut slowest) = (fastrand::Rng::with_seed(1), 0, Duration::ZERO);
        while Instant::now() < end {
            // Mostly long enough for the last repair to be proven a no-op again.
            sleep(Duration::from_millis(rng.u64(..8000))).await;
            let change = match rng.u8(..5) {
                0 => r#"patch configmap blog -p '{"data":{"index.html":"drifted"}}'"#.into(),
                1 => "set image deployment/blog server=drifted".into(),
                2 => format!(
                    "delete {} blog --wait=false",
                    ["configmap", "service", "deployment"][rng.usize(..3)]
                ),
                _ => format!(
                    r#"patch site blog --type=merge -p '{{"spec":{{"content":"{count}","port":{}}}}}'"#,
                    rng.u16(1..)
                ),
            };
            self.0.until(&format!("kubectl {change}")).await;
            let started = Instant::now();
            self.0.until(IS_REALISED).await;
            (count, slowest) = (count + 1, slowest.max(started.elapsed()));
        }
        (count, slowest)
    }

    pub async fn kill_leaders_sidecar(&self) {
        let holder = self
            .0
            .until("kubectl get lease site-operator -o jsonpath='{.spec.holderIdentity}'")
            .await;
        let pod = format!(
            r#".items[] | select(.metadata.name == "{}")"#,
            holder.split('_').next().unwrap()
        );
        self.0.signal_sidecar(&pod, "SIGKILL").await;
    }

    /// Their process ids on the node.
    pub async fn sidecars(&self) -> String {
        let script = r#"kubectl get pods -l app=pair -o json | jq -r '.items[].status.initContainerStatuses[0].containerID | ltrimstr("containerd://")' >ids
            ctr -n k8s.io tasks list | grep -Ff ids | awk '{printf "%s ", $2}'"#;
        self.0.run(script).await
    }

    /// That of the sidecars' workers. It fails if one of `sidecars` has ended.
    pub async fn usage(&self, sidecars: &str) -> Usage {
        let script = format!(
            "for pid in {sidecars}; do cd /proc/$(tr -d ' ' </proc/$pid/task/$pid/children); grep -E '^Vm(RSS|HWM)' status; echo files $(ls fd | wc -l)
            echo digests $(wc -c <root/var/lib/kube-hush/handed-out); done"
        );
        let output = self.0.run(&script).await;
        let largest = |name: &str| {
            let lines = output.lines().filter(|line| line.starts_with(name));
            lines
                .map(|line| line.split_whitespace().nth(1).unwrap().parse().unwrap())
                .fold(0.0, f64::max)
        };
        Usage {
            mebibytes: largest("VmRSS") / 1024.0,
            peak_mebibytes: largest("VmHWM") / 1024.0,
            open_files: largest("files"),
            tokens: largest("digests") / 16.0,
        }
    }

    /// Those saved, and those forwarded.
    pub async fn requests(&self) -> [u64; 2] {
        let script =
            "kube-hush report deployment/pair --json | jq '[.saved.requests, .forwarded.requests]'";
        serde_json::from_str(&self.0.until(script).await).unwrap()
    }
}
