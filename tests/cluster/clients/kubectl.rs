use std::sync::{Arc, Mutex};

use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::{Finished, Fixture, Process, Proxy, TcpRelay, Tool, eventually_some};

use super::{client_command, writes_to};
use crate::writes::relayed_proxy;

async fn kubectl(t: &Fixture, proxy: &Proxy, line: &str) -> Finished {
    let mut command = client_command(Tool::Kubectl, t, proxy).await;
    Process::run(command.args(line.split(' '))).await
}

/// Repeats a command until none of its writes to Deployments reaches the apiserver.
async fn until_saved(t: &Fixture, proxy: &Proxy, line: &str) -> Finished {
    eventually_some(&format!("kubectl {line} to be saved"), async || {
        let before = (writes_to(t, "deployments"), proxy.metrics().await.saved());
        let finished = kubectl(t, proxy, line).await;
        let is_saved =
            writes_to(t, "deployments") == before.0 && proxy.metrics().await.saved() > before.1;
        is_saved.then_some(finished)
    })
    .await
}

#[tokio::test]
async fn repeated_commands_are_saved_and_report_what_they_would_have() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    t.write("a.yaml", o.manifest_yaml());

    for (line, report) in [
        ("replace --validate=false -f a.yaml", "a replaced"),
        ("scale deployment a --replicas=2", "a scaled"),
        ("patch deployment a -p {}", "a patched (no change)"),
        ("create deployment a --image=x", "\"a\" already exists"),
        ("delete deployment b", "\"b\" not found"),
    ] {
        let Finished { stdout, stderr, .. } = until_saved(&t, &proxy, line).await;
        let output = stdout + &stderr;
        assert!(output.contains(report), "kubectl {line}: {output}");
    }
}

#[tokio::test]
async fn an_apply_is_saved_until_a_table_shows_drift() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    t.write("a.yaml", o.manifest_yaml());
    let apply = "apply --server-side --force-conflicts --validate=false -f a.yaml";
    let report = until_saved(&t, &proxy, apply).await.success();
    assert_eq!(report, "deployment.apps/a serverside-applied\n");

    relay.hold_own_watches();
    t.admin.send(&o.set_spec(7)).await.ok();
    let table = kubectl(&t, &proxy, "get deployments").await.success();
    assert!(table.contains("0/7"), "{table}");
    kubectl(&t, &proxy, apply).await.success();
    assert_eq!(o.stored_spec(&t.admin).await, DESIRED);
}

#[tokio::test]
async fn kubectl_still_retries_a_read_whose_connection_was_lost() {
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    t.admin.send(&apply).await.ok();
    let relay = t.relay();
    let link = Arc::new(TcpRelay::start(relay.server.address));
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let link_to_cut = Mutex::new(Some(link.clone()));
    relay.intercept(move |call, upstream| {
        let link = link_to_cut.lock().unwrap().take();
        async move {
            if let Some(link) = link {
                link.cut();
                std::future::pending::<()>().await;
            }
            upstream.forward(call).await
        }
    });

    let mut kubectl = Tool::Kubectl.command().await;
    kubectl
        .env("KUBECONFIG", proxy.kubeconfig_path())
        .args(["get", "--raw", apply.path()]);
    assert!(
        Process::run(&mut kubectl)
            .await
            .success()
            .contains("ConfigMap")
    );
    assert_eq!(relay.seen().len(), 2);
}
