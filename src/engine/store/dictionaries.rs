//! The dictionary of each resource and form, for as long as an object is packed against it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    api::{object::Form, resource::Resource},
    engine::types::{Dictionary, LARGEST_PACKED, ScopeHash},
};

/// Any dictionary is right for any object. The key only makes it a good one.
#[derive(Default)]
pub struct Dictionaries {
    by_kind: HashMap<ScopeHash, Dictionary>,
    bytes: usize,
}

impl Dictionaries {
    /// The dictionary for such objects. If there is none yet, `object` becomes it.
    pub fn of(&mut self, resource: Resource<'_>, form: Form, object: &[u8]) -> Dictionary {
        if object.len() > LARGEST_PACKED {
            return Dictionary::default();
        }
        let entry = self.by_kind.entry(ScopeHash::of((resource, form)));
        let dictionary = entry.or_insert_with(|| {
            self.bytes += object.len();
            object.into()
        });
        dictionary.clone()
    }

    pub(super) fn drop_unused(&mut self) {
        let unused = self
            .by_kind
            .extract_if(|_, dictionary| Arc::strong_count(dictionary) == 1);
        self.bytes -= unused
            .map(|(_, dictionary)| dictionary.len())
            .sum::<usize>();
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}
