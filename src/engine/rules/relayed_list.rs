//! When a list that passes through shows that a tracked object is gone.
//!
//! The operator acts on a list's gaps as much as on its items. So an object that the list should
//! hold, and does not, loses its proofs before the operator gets the list's end.

use foldhash::HashSet;

use crate::{
    api::{
        ResourceVersion,
        selector::{Labels, Selector, SelectorId},
    },
    engine::types::{ObjectKey, ResourceKey},
};

/// For each object.
const MAX_SELECTORS: usize = 256;

/// What a list asked for, and which tracked objects it has shown.
pub struct ListExtent {
    pub resource: ResourceKey,
    /// Empty for all namespaces.
    pub namespace: String,
    /// Empty unless it is a watch of one object.
    pub name: String,
    pub selector: Selector,
    /// The serial numbers of the tracked objects that it has shown.
    pub shown: HashSet<u64>,
    /// Objects with a higher serial number are proven by replies that are newer than the list.
    pub last_serial: u64,
    pub version: Option<ResourceVersion>,
}

/// What is known of a tracked object.
pub struct Tracked<'a> {
    pub key: &'a ObjectKey,
    pub serial: u64,
    pub newest: Option<ResourceVersion>,
    /// `None` if they are not known, so that any selector may match.
    pub labels: Option<&'a Labels>,
    pub excluded_by: &'a ExcludingSelectors,
}

impl ListExtent {
    /// Whether the list may mean that the object no longer exists.
    pub fn lacks(&self, object: &Tracked<'_>) -> bool {
        let namespace = object.key.namespace();
        let name = object.key.name();
        let is_in_scope = object.key.resource() == self.resource.resource()
            && (self.namespace.is_empty() || self.namespace == namespace)
            && (self.name.is_empty() || self.name == name);
        if !is_in_scope || self.shown.contains(&object.serial) {
            return false;
        }
        let is_newer_than_list = object.serial > self.last_serial
            || self.version.is_some() && object.newest > self.version;
        if is_newer_than_list {
            return false;
        }
        !object.excluded_by.contains(self.selector.id, object.newest)
            && self.selector.may_select(namespace, name, object.labels)
    }

    /// Whether it says of every object what `earlier` does, or shows it at a later version.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let is_same_request = self.resource == earlier.resource
            && self.namespace == earlier.namespace
            && self.name == earlier.name
            && self.selector.id == earlier.selector.id;
        is_same_request
            && self.last_serial >= earlier.last_serial
            && earlier.version.is_some()
            && self.version >= earlier.version
    }
}

/// The selectors that leave out one version of an object, where the proxy can't evaluate them.
///
/// If a list lacks an object, and a later reply shows the object at a version that it had before
/// that list, then it existed all along and the selector does not match that version.
#[derive(Default)]
pub struct ExcludingSelectors {
    version: Option<ResourceVersion>,
    selectors: Vec<Exclusion>,
}

struct Exclusion {
    selector: SelectorId,
    is_confirmed: bool,
}

impl ExcludingSelectors {
    /// A whole list with this selector has lacked the object, which was known at `version`.
    pub fn suspect(&mut self, selector: SelectorId, version: Option<ResourceVersion>) {
        if self.version != version {
            self.version = version;
            self.selectors = Vec::new();
        }
        let is_known = self.selectors.iter().any(|own| own.selector == selector);
        if !is_known && self.selectors.len() < MAX_SELECTORS {
            self.selectors.push(Exclusion {
                selector,
                is_confirmed: false,
            });
        }
    }

    /// A request that was sent after those lists has found the object at `version`.
    pub fn confirm(&mut self, version: Option<ResourceVersion>) {
        if self.version == version {
            for exclusion in &mut self.selectors {
                exclusion.is_confirmed = true;
            }
        }
    }

    fn contains(&self, selector: SelectorId, version: Option<ResourceVersion>) -> bool {
        let is_it = |own: &Exclusion| own.is_confirmed && own.selector == selector;
        self.version == version && self.selectors.iter().any(is_it)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.selectors.capacity() * size_of::<Exclusion>()
    }
}
