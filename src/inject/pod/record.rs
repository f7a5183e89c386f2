//! The annotation that marks a pod as injected, and holds what undoing that needs.
//!
//! It is stored in people's clusters and repositories, so every format stays readable.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Refusal, fields};

pub const ANNOTATION: &str = "kube-hush/injected";
/// Format 2 has `variables`. A record without them keeps format 1, which any release can undo.
const FORMAT: u64 = 2;

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u64,
    /// Fields that were there but empty, by `FIELD` or `CONTAINER/FIELD`. Any other field that
    /// uninjecting empties was absent.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    empty: BTreeMap<String, Value>,
    /// The service-account mount that the mirror replaced, by container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    displaced: BTreeMap<String, Value>,
    /// The apiserver's address as a container had it, by `CONTAINER/VARIABLE`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    variables: BTreeMap<String, Value>,
}

impl Record {
    pub fn new() -> Self {
        Self {
            format: 1,
            empty: BTreeMap::new(),
            displaced: BTreeMap::new(),
            variables: BTreeMap::new(),
        }
    }

    pub fn is_in(pod: &Value) -> bool {
        !pod["metadata"]["annotations"][ANNOTATION].is_null()
    }

    pub fn store(mut self, pod: &mut Value) {
        let metadata = self.open(pod, "", "metadata", json!({}));
        let annotations = self.open(metadata, "", "annotations", json!({}));
        annotations[ANNOTATION] = json!(self).to_string().into();
    }

    /// Reads the record and takes it out of the pod.
    pub fn take(pod: &mut Value) -> Result<Option<Self>, Refusal> {
        if !Self::is_in(pod) {
            return Ok(None);
        }
        fields::check_shape(pod)?;
        let metadata = &mut pod["metadata"];
        let annotations = metadata["annotations"].as_object_mut();
        let stored: Value = annotations
            .and_then(|annotations| annotations.shift_remove(ANNOTATION))
            .and_then(|text| serde_json::from_str(text.as_str()?).ok())
            .ok_or(Refusal::DamagedRecord)?;
        let record = match stored["format"].as_u64() {
            Some(1..=FORMAT) => Self::deserialize(stored).map_err(|_| Refusal::DamagedRecord)?,
            Some(format) if format > FORMAT => return Err(Refusal::NewerRecord(format)),
            _ => return Err(Refusal::DamagedRecord),
        };
        record.close(metadata, "", "annotations");
        record.close(pod, "", "metadata");
        Ok(Some(record))
    }

    /// The list at `field`, made if need be. `owner` is a container's name, or empty for the pod.
    pub fn list<'a>(
        &mut self,
        parent: &'a mut Value,
        owner: &str,
        field: &str,
    ) -> &'a mut Vec<Value> {
        let list = self.open(parent, owner, field, json!([])).as_array_mut();
        list.expect("the pod's shape was checked")
    }

    /// Takes our items out of the list at `field`.
    pub fn remove(
        &self,
        parent: &mut Value,
        owner: &str,
        field: &str,
        is_ours: impl Fn(&Value) -> bool,
    ) {
        if let Some(Value::Array(items)) = parent.get_mut(field)
            && items.iter().any(&is_ours)
        {
            items.retain(|item| !is_ours(item));
            self.close(parent, owner, field);
        }
    }

    pub fn displace(&mut self, container: &str, mount: Value) {
        self.displaced.insert(container.to_owned(), mount);
    }

    pub fn displaced(&self, container: &str) -> Option<&Value> {
        self.displaced.get(container)
    }

    pub fn displace_variable(&mut self, container: &str, entry: Value) {
        self.format = FORMAT;
        self.variables
            .insert(key(container, fields::name(&entry)), entry);
    }

    pub fn displaced_variable(&self, container: &str, name: &str) -> Option<&Value> {
        self.variables.get(&key(container, name))
    }

    pub fn has_displaced(&self) -> bool {
        !self.displaced.is_empty() || !self.variables.is_empty()
    }

    fn open<'a>(
        &mut self,
        parent: &'a mut Value,
        owner: &str,
        field: &str,
        fresh: Value,
    ) -> &'a mut Value {
        if let Some(value) = parent.get(field).filter(|value| is_empty(value)) {
            self.empty.insert(key(owner, field), value.clone());
        }
        let value = &mut parent[field];
        if value.is_null() {
            *value = fresh;
        }
        value
    }

    fn close(&self, parent: &mut Value, owner: &str, field: &str) {
        if let Some(fields) = parent.as_object_mut()
            && fields.get(field).is_some_and(is_empty)
        {
            match self.empty.get(&key(owner, field)) {
                Some(original) => fields.insert(field.to_owned(), original.clone()),
                None => fields.shift_remove(field),
            };
        }
    }
}

fn key(owner: &str, field: &str) -> String {
    match owner {
        "" => field.to_owned(),
        _ => format!("{owner}/{field}"),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    }
}
