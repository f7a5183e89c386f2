//! `kube-hush try`: adding the sidecar to a running workload, and taking it out.
//!
//! - Nothing is written if a dry run finds a problem with the new pods.
//! - Of the spec, only the pod template changes, and only if nobody else has changed it since it was
//!   read. Taking the sidecar out also deletes a StatefulSet's unready pods that have it.
//! - kube-hush is left owning no field, so it does not upset whoever deploys the workload.
//!   `ownership.rs` says how.
//!
//! Start at [`TryInject::inject`]. `write.rs` changes the template, and `rollout.rs` follows the
//! pods.

mod error;
mod ownership;
mod rollout;
mod write;

pub use error::TryError;
use kube::Client;
pub use rollout::RolloutError;
use serde_json::Value;

use super::{
    Findings, Selection, Workload,
    check::{StoredWorkload, SubjectFindings, admission},
    pods::Pod,
    selection::ListError,
};
use crate::inject::{
    manifest::remove_sidecar,
    pod::{self, Injector},
};

/// A Deployment, StatefulSet or DaemonSet on which to try the sidecar.
pub struct TryInject<'a> {
    client: &'a Client,
    namespace: &'a str,
    workload: &'a Workload,
}

/// A change to the pod template that has been written.
pub struct TemplateChange {
    old_template: Value,
    /// The whole workload, as the apiserver has stored it after the change.
    stored: Value,
    /// The pods from before the change. It is empty after an undo, for which nothing waits.
    old_pod_uids: Vec<String>,
}

impl TemplateChange {
    /// Whether the template is the same as before.
    pub fn is_no_op(&self) -> bool {
        self.old_template == *self.new_template()
    }

    /// The field manager whose next server-side apply ends the change, if there is one.
    pub fn applier(&self) -> Option<&str> {
        ownership::applier(&self.stored)
    }

    /// Whether the new template's label asks the webhook for a sidecar.
    pub fn still_asks_webhook(&self) -> bool {
        matches!(pod::wants_sidecar(self.new_template()), Ok(Some(true)))
    }

    fn new_template(&self) -> &Value {
        template_of(&self.stored)
    }
}

impl<'a> TryInject<'a> {
    /// Fails for a kind whose controller does not replace its pods when the template changes.
    pub fn new(
        client: &'a Client,
        namespace: &'a str,
        workload: &'a Workload,
    ) -> Result<Self, TryError> {
        if !workload.rolls_out() {
            return Err(TryError::KindHasNoRollout);
        }
        Ok(Self {
            client,
            namespace,
            workload,
        })
    }

    /// Adds the sidecar to the pod template.
    ///
    /// If the new pods would not work, it changes nothing and fails with [`TryError::Problems`].
    /// `findings` then say why. They can also get notes when it succeeds.
    pub async fn inject(
        &self,
        injector: &Injector,
        findings: &mut Findings,
    ) -> Result<TemplateChange, TryError> {
        let object = self.get().await?;
        let workload =
            StoredWorkload::new(self.namespace, self.workload.clone(), Some(object.clone()));
        let mut own_findings = findings.about(workload.title());
        let Some(injected) = self.plan(&workload, injector, &mut own_findings).await else {
            return Err(TryError::Problems(self.workload.clone()));
        };
        admission::admit(self.client, &workload, &injected, &mut own_findings).await;
        if findings.problems() > 0 {
            return Err(TryError::Problems(self.workload.clone()));
        }

        let old_pods = self.pods().await?;
        let old_template = template_of(&object);
        let stored = if ownership::has_foreign_sidecar(&object) {
            // Changed in place, that sidecar would end up split between two managers.
            let bare = pod::uninject(old_template)?;
            let stored = self.replace_template(old_template, &bare).await?;
            self.replace_template(template_of(&stored), &injected)
                .await?
        } else {
            self.replace_template(old_template, &injected).await?
        };
        Ok(TemplateChange {
            old_template: old_template.clone(),
            stored,
            old_pod_uids: old_pods.iter().map(|pod| pod.uid().to_owned()).collect(),
        })
    }

    /// Returns the template with the sidecar, set up so that the workload's next deployment cannot
    /// undo only a part of that. Returns `None` if the template cannot have the sidecar.
    async fn plan(
        &self,
        workload: &StoredWorkload,
        injector: &Injector,
        findings: &mut SubjectFindings<'_>,
    ) -> Option<Value> {
        let injected = admission::inject(self.client, workload, injector, findings).await?;
        let has_applier = workload
            .object
            .as_ref()
            .and_then(ownership::applier)
            .is_some();
        if has_applier || !pod::has_replaced_fields(&injected) {
            return Some(injected);
        }

        // A client-side apply would restore the variables or mounts that the sidecar replaced, and
        // leave its other changes.
        let what = "its next deployment would undo half of the wiring `env`";
        let injector = injector.with_default("wiring", "kubeconfig");
        let injected = admission::inject(self.client, workload, &injector, findings).await;
        if injected.as_ref().is_some_and(pod::has_replaced_fields) {
            findings.problem(what, "inject the manifests that it is deployed from");
        } else {
            findings.note(
                format!("{what}, so it gets only KUBECONFIG"),
                "if it bypasses the sidecar, inject its manifests",
            );
        }
        injected
    }

    /// Takes the sidecar out of the pod template. If the template has none, but its label asks the
    /// webhook for one, the label is turned off.
    pub async fn undo(&self) -> Result<TemplateChange, TryError> {
        let object = self.get().await?;
        let old_template = template_of(&object);
        let bare = remove_sidecar(&object, old_template)?;
        let change = TemplateChange {
            old_template: old_template.clone(),
            stored: self.replace_template(old_template, &bare).await?,
            old_pod_uids: Vec::new(),
        };
        if !change.is_no_op() {
            self.delete_stuck_pods(&change.stored).await?;
        }
        Ok(change)
    }

    /// Puts back the template from before `change`.
    pub async fn revert(&self, change: &TemplateChange) -> Result<(), TryError> {
        let stored = self
            .replace_template(change.new_template(), &change.old_template)
            .await?;
        self.delete_stuck_pods(&stored).await
    }

    async fn get(&self) -> Result<Value, TryError> {
        Ok(self.workload.get(self.client, self.namespace).await?)
    }

    /// The workload's pods that have not ended and are not being deleted.
    async fn pods(&self) -> Result<Vec<Pod>, ListError> {
        let selection = Selection {
            namespace: Some(self.namespace.to_owned()),
            workload: Some(self.workload.clone()),
        };
        let mut pods = Vec::new();
        selection
            .visit_pods(self.client, |pod| pods.push(pod))
            .await?;
        pods.retain(|pod| !pod.is_terminating());
        Ok(pods)
    }
}

fn template_of(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}
