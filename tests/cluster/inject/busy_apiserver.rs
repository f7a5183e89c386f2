//! The commands while the apiserver turns requests away.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use testbed::*;

use super::support::*;
use crate::faults::support::refusal;

async fn through(test: &Fixture, relay: &Relay, arguments: &str) -> Finished {
    let kubeconfig = test.kubeconfig().with_server(&relay.url());
    let mut command = kube_hush();
    command
        .env("KUBE_HUSH_IMAGE", IMAGE)
        .args(arguments.split(' '));
    command.env(
        "KUBECONFIG",
        kubeconfig.write(test.dir.path().join("relayed")),
    );
    Process::run(&mut command).await
}

#[tokio::test]
async fn a_request_is_sent_again_up_to_ten_times_if_the_apiserver_says_when() {
    let test = restricted().await;
    store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    for (code, wait, refusals, sends, succeeds) in [
        (429, Some(1), 1, 2, true),
        (503, Some(0), 10, 11, true),
        (429, Some(0), 99, 11, false),
        (500, None, 99, 1, false),
    ] {
        let relay = test.relay();
        let seen = Arc::new(AtomicUsize::new(0));
        let count = seen.clone();
        relay.intercept(move |call, upstream| {
            let is_refused = call.path() == "/version" && count.fetch_add(1, Relaxed) < refusals;
            async move {
                match is_refused {
                    true => refusal(code, wait),
                    false => upstream.forward(call).await,
                }
            }
        });
        let finished = through(&test, &relay, "check deployment/operator").await;
        assert_eq!(finished.status.success(), succeeds, "{finished:?}");
        // One that succeeds asks for the version once more.
        assert_eq!(seen.load(Relaxed), sends + usize::from(succeeds));
    }
}

fn is_real_put(call: &Call) -> bool {
    call.method == "PUT" && !call.target.contains("dryRun")
}

#[tokio::test]
async fn a_trial_whose_write_loses_its_reply_is_undone() {
    let test = restricted().await;
    let stored = store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    let relay = test.relay();
    let puts = Arc::new(AtomicUsize::new(0));
    relay.intercept(move |call, upstream| {
        let is_first_put = is_real_put(&call) && puts.fetch_add(1, Relaxed) == 0;
        async move {
            let reply = upstream.forward(call).await;
            if is_first_put {
                refusal(504, None)
            } else {
                reply
            }
        }
    });
    let finished = through(&test, &relay, "try deployment/operator").await;
    assert!(
        finished.stderr.contains("has its earlier template again"),
        "{finished:?}"
    );
    let path = test.path("apps/v1", "deployments", "operator");
    let now = test.admin.get(&path).await;
    assert_eq!(now["metadata"]["generation"], 3);
    assert_eq!(now["spec"]["template"], stored["spec"]["template"]);
}

#[tokio::test]
async fn a_rollback_outlasts_a_failure_a_denial_and_a_lost_reply() {
    let test = restricted().await;
    let stored = store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    let relay = test.relay();
    let puts = Arc::new(AtomicUsize::new(0));
    relay.intercept(move |call, upstream| {
        let put = is_real_put(&call).then(|| puts.fetch_add(1, Relaxed));
        async move {
            match put {
                Some(1) => refusal(500, None),
                Some(2) => refusal(403, None),
                Some(3) => {
                    upstream.forward(call).await?;
                    refusal(504, None)
                }
                _ => upstream.forward(call).await,
            }
        }
    });
    let finished = through(&test, &relay, "try deployment/operator --timeout 1ms").await;
    assert!(
        finished.stderr.contains("has its earlier template again"),
        "{finished:?}"
    );
    let now = test
        .admin
        .get(&test.path("apps/v1", "deployments", "operator"))
        .await;
    assert_eq!(now["spec"]["template"], stored["spec"]["template"]);
}
