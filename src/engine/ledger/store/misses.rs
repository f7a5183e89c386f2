//! Learning that a selector leaves an object out, where the proxy cannot evaluate it.
//!
//! If a list lacks an object, and a later reply shows the object at a version that it had before
//! that list, then it existed all along and the selector does not match that version.

use crate::api::{ResourceVersion, selector::SelectorId};

const MAX_SELECTORS: usize = 256;

struct Miss {
    selector: SelectorId,
    is_confirmed: bool,
}

/// The selectors whose lists lacked one version of an object.
#[derive(Default)]
pub struct Misses {
    version: Option<ResourceVersion>,
    misses: Vec<Miss>,
}

impl Misses {
    pub fn expects(&self, selector: SelectorId, version: Option<ResourceVersion>) -> bool {
        self.version == version
            && self
                .misses
                .iter()
                .any(|miss| miss.is_confirmed && miss.selector == selector)
    }

    pub fn note(&mut self, selector: SelectorId, version: Option<ResourceVersion>) {
        if self.version != version {
            *self = Self {
                version,
                misses: Vec::new(),
            };
        }
        if self.misses.len() < MAX_SELECTORS
            && self.misses.iter().all(|miss| miss.selector != selector)
        {
            self.misses.push(Miss {
                selector,
                is_confirmed: false,
            });
        }
    }

    /// A request that was sent after the noted lists found the object at `version`.
    pub fn confirm(&mut self, version: Option<ResourceVersion>) {
        if self.version == version {
            self.misses
                .iter_mut()
                .for_each(|miss| miss.is_confirmed = true);
        }
    }

    pub fn bytes(&self) -> usize {
        self.misses.capacity() * size_of::<Miss>()
    }
}
