//! Keeping the `group` and `resource` labels bounded, though any caller can make up a path.

use std::hash::BuildHasher;

use foldhash::HashSet;

use crate::{
    api::resource::{Resource, is_dns_name},
    ledger::Caller,
};

const MAX_RESOURCES: usize = 512;
const OTHER: Resource = Resource {
    group: "",
    plural: "_other",
};

#[derive(Default)]
pub struct ResourceLabels {
    admitted: HashSet<u64>,
}

impl ResourceLabels {
    pub fn bounded<'a>(&mut self, resource: Resource<'a>, caller: Caller) -> Resource<'a> {
        let hash = self.admitted.hasher().hash_one(resource);
        if self.admitted.contains(&hash) {
            return resource;
        }
        // Strangers cannot use up the operator's share.
        let room = if caller == Caller::Own {
            MAX_RESOURCES
        } else {
            MAX_RESOURCES / 4
        };
        let is_plausible = [resource.group, resource.plural]
            .iter()
            .all(|name| name.is_empty() || is_dns_name(name));
        if !is_plausible || self.admitted.len() >= room {
            return OTHER;
        }
        self.admitted.insert(hash);
        resource
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_resources_share_one_label() {
        let mut labels = ResourceLabels::default();
        let mut label = |plural: &str, caller| {
            labels
                .bounded(Resource { group: "", plural }, caller)
                .plural
                .to_owned()
        };
        assert_eq!(label("\"odd\"\n", Caller::Own), "_other");
        let made: HashSet<_> = (0..1000)
            .map(|n| label(&format!("a{n}"), Caller::Other))
            .collect();
        assert_eq!(made.len(), MAX_RESOURCES / 4 + 1);
        assert_eq!(label("pods", Caller::Own), "pods");
    }
}
