//! Asks an object for everything that the ledger could.

use crate::api::object::{Object, Origin, Shape};

pub fn read_all(object: &Object<'_>) -> String {
    let metadata = Origin::new("v1", "").form(object.form.encoding, Shape::Metadata);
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
