//! `kube-hush try`: adding the sidecar to a running workload, and taking it out.
//!
//! - Nothing is written if a dry run finds a problem with the new pods.
//! - A sidecar that is there keeps each setting that the user does not name.
//! - Of the spec, only the pod template changes, and only if nobody else has changed it since it was
//!   read. Taking the sidecar out also deletes a StatefulSet's unready pods that have it.
//! - kube-hush is left owning no field, so it does not upset whoever deploys the workload.
//!   `ownership.rs` says how.
//!
//! Start at `plan.rs`, which makes a [`TemplateChange`]. `write.rs` stores that, and `rollout.rs`
//! follows the pods.

mod change;
mod error;
mod ownership;
mod plan;
mod rollout;
mod settings;
mod write;

pub use change::TemplateChange;
pub use error::TryError;
use kube::Client;
use serde_json::Value;
pub use settings::SettingsChange;

use super::{
    Selection, Workload,
    pods::{Pod, sidecar_of},
    selection::ListError,
};
use crate::inject::pod;

/// A Deployment, StatefulSet or DaemonSet on which to try the sidecar.
pub struct TryInject<'a> {
    client: &'a Client,
    namespace: &'a str,
    workload: &'a Workload,
}

/// How a change has been undone.
pub enum Reverted {
    /// The template is as it was before.
    Wholly,
    /// Someone else had changed the template meanwhile, as `kubectl rollout restart` does.
    ToNoSidecar,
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

    /// Writes a change from [`Self::plan_injection`].
    pub async fn apply(&self, change: &mut TemplateChange) -> Result<(), TryError> {
        let old_pods = self.pods().await?;
        change.old_pod_uids = old_pods.iter().map(|pod| pod.uid().to_owned()).collect();
        let mut current = change.before.clone();
        if ownership::has_foreign_sidecar(&current) {
            // Changed in place, that sidecar would end up split between two managers.
            let bare = pod::uninject(change.old_template())?;
            current = self.replace_template(change.old_template(), &bare).await?;
        }
        change.after = self
            .replace_template(template_of(&current), change.new_template())
            .await?;
        Ok(())
    }

    /// Writes a change from [`Self::plan_undo`].
    pub async fn apply_undo(&self, change: &mut TemplateChange) -> Result<(), TryError> {
        change.after = self
            .replace_template(change.old_template(), change.new_template())
            .await?;
        if !change.is_no_op() {
            self.delete_stuck_pods(&change.after).await?;
        }
        Ok(())
    }

    /// Undoes `change`, however much of it has been written.
    pub async fn revert(&self, change: &TemplateChange) -> Result<Reverted, TryError> {
        let current = self.get().await?;
        let current = template_of(&current);
        let (old, new) = (change.old_template(), change.new_template());
        let halfway = pod::uninject(old)?;
        let (wanted, reverted) = if [old, &halfway, new].contains(&current) {
            (old.clone(), Reverted::Wholly)
        } else if sidecar_of(current).is_none_or(|sidecar| Some(sidecar) == sidecar_of(new)) {
            // Their change must stay, and the sidecar that has failed must not.
            (pod::uninject(current)?, Reverted::ToNoSidecar)
        } else {
            return Err(TryError::TemplateChanged(self.workload.clone()));
        };
        let stored = self.replace_template(current, &wanted).await?;
        self.delete_stuck_pods(&stored).await?;
        Ok(reverted)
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
