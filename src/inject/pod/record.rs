//! The annotation `kube-hush/injected`, which marks a pod as injected and holds what `uninject`
//! cannot work out from the pod.
//!
//! Its value is JSON, such as `{"format":3,"empty":{"volumes":[]}}`. People store it in clusters
//! and repositories, so every format stays readable. Format 1 lacks `variables`. Format 3 has the
//! fields of format 2, in a pod with more injected variables, which an earlier release would leave behind.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{fields, names::RECORD_ANNOTATION, refusal::Refusal};

/// The format that is written.
const FORMAT: u64 = 3;

/// What injection overwrote in a pod.
///
/// The patch adds to lists through [`Record::list_mut`], and `uninject` removes from them through
/// [`Record::remove_items`]. That way a list comes back absent, null or empty, as it was.
#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u64,
    /// Fields that were there but null or empty, by `FIELD` or `CONTAINER/FIELD`. Any other field
    /// that uninjecting empties was absent.
    #[serde(rename = "empty")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    empty_fields: BTreeMap<String, Value>,
    /// The service-account mounts that the proxy's mirror replaced, by `CONTAINER`.
    #[serde(rename = "displaced")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    replaced_mounts: BTreeMap<String, Value>,
    /// The `env` entries with the apiserver's address that were replaced, by `CONTAINER/VARIABLE`.
    #[serde(rename = "variables")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    replaced_variables: BTreeMap<String, Value>,
}

/// The part of a pod that a field belongs to.
#[derive(Clone, Copy)]
pub enum FieldOwner<'a> {
    /// The pod itself, its metadata or its spec.
    Pod,
    /// The container with this name.
    Container(&'a str),
}

impl FieldOwner<'_> {
    /// The key under which the record stores this owner's `field`.
    fn key(self, field: &str) -> String {
        match self {
            Self::Pod => field.to_owned(),
            Self::Container(name) => format!("{name}/{field}"),
        }
    }
}

impl Record {
    /// A record that says that nothing was overwritten.
    pub fn new() -> Self {
        Self {
            format: FORMAT,
            empty_fields: BTreeMap::new(),
            replaced_mounts: BTreeMap::new(),
            replaced_variables: BTreeMap::new(),
        }
    }

    /// Whether `pod` has the annotation, readable or not.
    pub fn is_in(pod: &Value) -> bool {
        !pod["metadata"]["annotations"][RECORD_ANNOTATION].is_null()
    }

    /// Writes the record into `pod`, which must have passed [`fields::check_shape`].
    pub fn store(mut self, pod: &mut Value) {
        let metadata = self.field_mut(pod, FieldOwner::Pod, "metadata", json!({}));
        let annotations = self.field_mut(metadata, FieldOwner::Pod, "annotations", json!({}));
        annotations[RECORD_ANNOTATION] = json!(self).to_string().into();
    }

    /// Reads the record and removes it from `pod`. `None` if the pod has no record.
    pub fn take(pod: &mut Value) -> Result<Option<Self>, Refusal> {
        if !Self::is_in(pod) {
            return Ok(None);
        }
        fields::check_shape(pod)?;
        let metadata = &mut pod["metadata"];
        let record = Self::parse(&metadata["annotations"][RECORD_ANNOTATION])?;
        if let Some(annotations) = metadata["annotations"].as_object_mut() {
            annotations.shift_remove(RECORD_ANNOTATION);
        }
        record.restore_if_empty(metadata, FieldOwner::Pod, "annotations");
        record.restore_if_empty(pod, FieldOwner::Pod, "metadata");
        Ok(Some(record))
    }

    fn parse(annotation: &Value) -> Result<Self, Refusal> {
        let text = annotation.as_str().ok_or(Refusal::DamagedRecord)?;
        // The format is read on its own, because a newer one may have any other fields.
        let stored: Value = serde_json::from_str(text).map_err(|_| Refusal::DamagedRecord)?;
        match stored["format"].as_u64() {
            Some(1..=FORMAT) => Self::deserialize(stored).map_err(|_| Refusal::DamagedRecord),
            Some(format) if format > FORMAT => Err(Refusal::NewerRecord(format)),
            _ => Err(Refusal::DamagedRecord),
        }
    }

    /// Returns the list `parent[field]` to add to, and creates it if need be.
    ///
    /// The pod must have passed [`fields::check_shape`], which covers every list that is added to.
    pub fn list_mut<'a>(
        &mut self,
        parent: &'a mut Value,
        owner: FieldOwner,
        field: &str,
    ) -> &'a mut Vec<Value> {
        let list = self.field_mut(parent, owner, field, json!([]));
        list.as_array_mut().expect("the pod's shape was checked")
    }

    /// Removes the injected items from the list `parent[field]`.
    pub fn remove_items(
        &self,
        parent: &mut Value,
        owner: FieldOwner,
        field: &str,
        is_injected: impl Fn(&Value) -> bool,
    ) {
        // A list without injected items is the user's own, and stays even if it is empty.
        if let Some(Value::Array(items)) = parent.get_mut(field)
            && items.iter().any(&is_injected)
        {
            items.retain(|item| !is_injected(item));
            self.restore_if_empty(parent, owner, field);
        }
    }

    /// Saves a container's own service-account mount, which injection has replaced.
    pub fn save_mount(&mut self, container: &str, mount: Value) {
        self.replaced_mounts.insert(container.to_owned(), mount);
    }

    /// The mount that [`Record::save_mount`] saved for `container`.
    pub fn saved_mount(&self, container: &str) -> Option<&Value> {
        self.replaced_mounts.get(container)
    }

    /// Saves a container's own `env` entry, which injection has replaced.
    pub fn save_variable(&mut self, container: &str, entry: Value) {
        let key = FieldOwner::Container(container).key(fields::name(&entry));
        self.replaced_variables.insert(key, entry);
    }

    /// The entry that [`Record::save_variable`] saved for the variable `name` of `container`.
    pub fn saved_variable(&self, container: &str, name: &str) -> Option<&Value> {
        let key = FieldOwner::Container(container).key(name);
        self.replaced_variables.get(&key)
    }

    /// Whether any mount or variable was saved.
    pub fn has_replacements(&self) -> bool {
        !self.replaced_mounts.is_empty() || !self.replaced_variables.is_empty()
    }

    /// Returns `parent[field]`, set to `default` if it was absent or null. Notes an empty field.
    fn field_mut<'a>(
        &mut self,
        parent: &'a mut Value,
        owner: FieldOwner,
        field: &str,
        default: Value,
    ) -> &'a mut Value {
        if let Some(value) = parent.get(field)
            && is_empty(value)
        {
            self.empty_fields.insert(owner.key(field), value.clone());
        }
        let value = &mut parent[field];
        if value.is_null() {
            *value = default;
        }
        value
    }

    /// Undoes [`Record::field_mut`], if nothing is left in `parent[field]`.
    fn restore_if_empty(&self, parent: &mut Value, owner: FieldOwner, field: &str) {
        if let Some(fields) = parent.as_object_mut()
            && fields.get(field).is_some_and(is_empty)
        {
            match self.empty_fields.get(&owner.key(field)) {
                Some(original) => fields.insert(field.to_owned(), original.clone()),
                None => fields.shift_remove(field),
            };
        }
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    }
}
