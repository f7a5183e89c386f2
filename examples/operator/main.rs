//! An ordinary kube-rs operator for the Websites of `crd.yaml`. It knows nothing of any proxy.
//!
//! Every reconcile applies five children and the status, and applies or deletes an Ingress. It
//! then prints `reconciled NAME` on standard output. Failures go to standard error.

mod children;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::Parser;
use futures_util::StreamExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use children::{Child, website_resource};

/// Runs the Websites in the default namespace of its kubeconfig.
#[derive(Parser)]
struct Flags {
    /// Reconcile each Website at least this often
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    requeue: Duration,

    /// How many Websites to reconcile at once
    #[arg(long, default_value = "8")]
    concurrency: u16,

    /// Put the time into each status, whose event then starts the next pass: a hot loop
    #[arg(long)]
    stamp_status: bool,
}

struct Context {
    client: Client,
    requeue: Duration,
    stamp_status: bool,
}

impl Context {
    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::default_namespaced_with(self.client.clone(), resource)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let context = Context {
        client: Client::try_default().await?,
        requeue: flags.requeue,
        stamp_status: flags.stamp_status,
    };

    let websites = website_resource();
    let mut controller =
        Controller::new_with(context.api(&websites), watcher::Config::default(), websites);
    for resource in Child::ALL.map(Child::resource) {
        let ours = watcher::Config::default().labels("app.kubernetes.io/name=website");
        controller = controller.owns_with(context.api(&resource), resource, ours);
    }
    controller
        .with_config(controller::Config::default().concurrency(flags.concurrency))
        .shutdown_on_signal()
        .run(
            reconcile,
            |_, _, _| Action::requeue(Duration::from_secs(1)),
            Arc::new(context),
        )
        .for_each(async |result| match result {
            Ok((website, _)) => println!("reconciled {}", website.name),
            Err(error) => eprintln!("{:#}", anyhow::Error::from(error)),
        })
        .await;
    Ok(())
}

async fn reconcile(website: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    let name = website.name_any();
    let apply = PatchParams::apply("website-operator").force();
    let mut ready_replicas = 0;
    for child in Child::ALL {
        let api = context.api(&child.resource());
        match child.desired(&website) {
            Some(desired) => {
                let actual = api.patch(&name, &apply, &Patch::Apply(desired)).await?;
                if child == Child::Deployment {
                    ready_replicas = actual.data["status"]["readyReplicas"].as_u64().unwrap_or(0);
                }
            }
            None => match api.delete(&name, &DeleteParams::default()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                result => drop(result?),
            },
        }
    }

    let websites = website_resource();
    let mut status = json!({
        "apiVersion": websites.api_version,
        "kind": websites.kind,
        "status": {"observedGeneration": website.metadata.generation, "readyReplicas": ready_replicas},
    });
    if context.stamp_status {
        let now = humantime::format_rfc3339_nanos(SystemTime::now());
        status["status"]["syncedAt"] = now.to_string().into();
    }
    context
        .api(&websites)
        .patch_status(&name, &apply, &Patch::Apply(status))
        .await?;
    Ok(Action::requeue(context.requeue))
}
