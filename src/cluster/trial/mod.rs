//! Adding the sidecar to a running workload and taking it out, without upsetting whoever deploys it.

mod ownership;
mod rollout;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tower::BoxError;

use super::{
    Findings, Workload,
    check::{Subject, admission},
};
use crate::{
    client::{Api, Refused},
    inject::{
        manifest::take_out,
        pod::{
            Injector, {self},
        },
    },
};

/// Its controller keeps writing its status meanwhile.
const ATTEMPTS: usize = 20;

pub struct Trial<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    pub workload: &'a Workload,
}

/// A change that has been written.
pub struct Change {
    before: Value,
    /// The workload, as the apiserver has stored it.
    after: Value,
    /// The uids of the pods from before it.
    old_pods: Vec<Value>,
}

impl Change {
    pub fn is_none(&self) -> bool {
        self.before == *template(&self.after)
    }

    /// The manager whose next apply ends it.
    pub fn applier(&self) -> Option<&str> {
        ownership::applier(&self.after)
    }

    pub fn still_asks_webhook(&self) -> bool {
        matches!(pod::wants_sidecar(template(&self.after)), Ok(Some(true)))
    }
}

impl Trial<'_> {
    /// `None`, and nothing is changed, if the pods would be rejected. `findings` say why.
    pub async fn start(
        &self,
        injector: &Injector,
        findings: &mut Findings,
    ) -> Result<Option<Change>, BoxError> {
        let subject = Subject::new(self.namespace, self.workload.clone(), self.get().await?);
        let mut notes = findings.on(subject.title());
        let mut injected = admission::inject(self.api, &subject, injector, &mut notes).await;
        // A client-side apply would put back what was displaced, and leave the rest of the wiring.
        let is_fragile =
            |pod: &Value| pod::has_displaced(pod) && ownership::applier(&subject.owner).is_none();
        if injected.as_ref().is_some_and(is_fragile) {
            let injector = injector.with_default("wiring", "kubeconfig");
            injected = admission::inject(self.api, &subject, &injector, &mut notes).await;
            let what = "its next deployment would undo half of the wiring `env`";
            match injected.as_ref().is_some_and(is_fragile) {
                true => notes.problem(what, "inject the manifests that it is deployed from"),
                false => notes.note(
                    format!("{what}, so it gets only KUBECONFIG"),
                    "if it bypasses the sidecar, inject its manifests",
                ),
            }
        }
        if let Some(injected) = &injected {
            admission::admit(self.api, &subject, injected, &mut notes).await;
        }
        let Some(injected) = injected.filter(|_| findings.problems() == 0) else {
            return Ok(None);
        };
        let before = subject.template().clone();
        let old_pods = self
            .pods()
            .await?
            .into_iter()
            .map(|mut it| it.0["metadata"]["uid"].take())
            .collect();
        let mut current = before.clone();
        if ownership::has_foreign_sidecar(&subject.owner) {
            current = template(&self.replace(&before, &pod::uninject(&before)?).await?).clone();
        }
        let after = self.replace(&current, &injected).await?;
        Ok(Some(Change {
            before,
            after,
            old_pods,
        }))
    }

    pub async fn undo(&self) -> Result<Change, BoxError> {
        let object = self.get().await?;
        let before = template(&object).clone();
        let after = self.replace(&before, &take_out(&object, &before)?).await?;
        if before != *template(&after) {
            self.release_stuck_pods(&after).await?;
        }
        Ok(Change {
            before,
            after,
            old_pods: Vec::new(),
        })
    }

    pub async fn revert(&self, change: &Change) -> Result<(), BoxError> {
        let after = self
            .replace(template(&change.after), &change.before)
            .await?;
        self.release_stuck_pods(&after).await
    }

    async fn get(&self) -> Result<Value, BoxError> {
        match &*self.workload.kind {
            "deployment" | "statefulset" | "daemonset" => self.workload.get(self.api, self.namespace).await,
            _ => Err("only a Deployment, a StatefulSet or a DaemonSet replaces its pods; use `kube-hush inject` on the manifest".into()),
        }
    }

    /// Gives the workload the template `new`, if it still has `old`.
    async fn replace(&self, old: &Value, new: &Value) -> Result<Value, BoxError> {
        let changed = |mut object: Value| match template(&object) {
            current if current != old => {
                Err(format!("someone else has just changed {}; try again", self.workload).into())
            }
            _ => {
                object["spec"]["template"] = new.clone();
                Ok((Method::PUT, object))
            }
        };
        self.write(changed).await?;
        let handed_over = |object: Value| {
            let mut metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
            if let Some(entries) = ownership::handed_over(&object) {
                metadata["managedFields"] = entries.into();
            }
            Ok((Method::PATCH, json!({"metadata": metadata})))
        };
        self.write(handed_over).await
    }

    async fn write(
        &self,
        body: impl Fn(Value) -> Result<(Method, Value), BoxError>,
    ) -> Result<Value, BoxError> {
        let target = format!(
            "{}?fieldManager={}",
            self.workload.path(self.namespace),
            ownership::MANAGER
        );
        for _ in 0..ATTEMPTS {
            let (method, body) = body(self.get().await?)?;
            match self.api.write(method, &target, &body).await {
                Err(error) if Refused::code_of(&error) == Some(StatusCode::CONFLICT) => {}
                written => {
                    return Ok(written
                        .map_err(|error| format!("cannot change {}: {error}", self.workload))?
                        .object);
                }
            }
        }
        Err(format!("{} keeps changing; try again", self.workload).into())
    }
}

fn template(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}
