//! Shared by the targets that find objects: reads each field that the engine could ask for.

use crate::api::object::{Object, ExpectedForm, Shape};

/// Reads every field of `object`, and returns the results as text so that they can be compared.
pub fn read_all(object: &Object<'_>) -> String {
    let metadata = ExpectedForm::new("v1", "").form(object.form.encoding, Shape::Metadata);
    let bodies = [object.form, metadata].map(|form| object.body_in(form));
    let facts = (
        object.revision(),
        object.digests(),
        object.generation(),
        object.labels(),
        object.managers(),
    );
    format!("{}/{} {facts:?} {bodies:?}", object.namespace, object.name)
}
