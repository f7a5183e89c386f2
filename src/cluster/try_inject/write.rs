//! Writing a workload's pod template, while its controller writes the workload too.

use http::StatusCode;
use serde_json::{Value, json};

use super::{
    TryError, TryInject,
    ownership::{self, MANAGER},
    template_of,
};
use crate::{
    client::{ApiError, JsonApi},
    cluster::workload::api_of_kind,
};

/// How often a write is tried. The controller keeps writing the status, which causes conflicts.
const MAX_ATTEMPTS: usize = 20;

impl TryInject<'_> {
    /// Gives the workload the template `new`, if it still has `old`. Returns the stored workload.
    pub(super) async fn replace_template(
        &self,
        old: &Value,
        new: &Value,
    ) -> Result<Value, TryError> {
        self.put_template(old, new).await?;
        self.hand_over_fields().await
    }

    /// Returns what the apiserver would store if `workload` got `template`. That has the defaults
    /// filled in, so it can be compared with a stored template.
    pub(super) async fn dry_run_template(
        &self,
        workload: &Value,
        template: Value,
    ) -> Result<Value, TryError> {
        let mut object = workload.clone();
        object["spec"]["template"] = template;
        // Without a version, the controller's writes cause no conflict.
        object["metadata"]["resourceVersion"] = Value::Null;
        let api = self.api();
        let reply = api.dry_run_replace(&self.workload.name, MANAGER, &object);
        reply.await.map_err(|error| self.write_error(error))
    }

    async fn put_template(&self, old: &Value, new: &Value) -> Result<(), TryError> {
        for _ in 0..MAX_ATTEMPTS {
            let mut object = self.get().await?;
            // An earlier attempt may have been stored, although its reply was lost.
            if template_of(&object) == new {
                return Ok(());
            }
            if template_of(&object) != old {
                return Err(TryError::TemplateChanged(self.workload.clone()));
            }
            object["spec"]["template"] = new.clone();
            match self
                .api()
                .replace(&self.workload.name, MANAGER, &object)
                .await
            {
                Ok(_) => return Ok(()),
                Err(error) if is_conflict(&error) => continue,
                Err(error) => return Err(self.write_error(error)),
            }
        }
        Err(TryError::Conflicts(self.workload.clone()))
    }

    /// Gives away the fields that [`MANAGER`] has come to own. Returns the stored workload.
    async fn hand_over_fields(&self) -> Result<Value, TryError> {
        for _ in 0..MAX_ATTEMPTS {
            let object = self.get().await?;
            let mut metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
            if let Some(entries) = ownership::handed_over(&object) {
                metadata["managedFields"] = entries.into();
            }
            let patch = json!({"metadata": metadata});
            match self.api().patch(&self.workload.name, MANAGER, &patch).await {
                Ok(stored) => return Ok(stored),
                Err(error) if is_conflict(&error) => continue,
                Err(error) => return Err(self.write_error(error)),
            }
        }
        Err(TryError::Conflicts(self.workload.clone()))
    }

    fn api(&self) -> JsonApi {
        api_of_kind(self.client, &self.workload.kind, Some(self.namespace))
    }

    fn write_error(&self, source: ApiError) -> TryError {
        TryError::Write {
            workload: self.workload.clone(),
            source,
        }
    }
}

fn is_conflict(error: &ApiError) -> bool {
    error.code() == Some(StatusCode::CONFLICT)
}
