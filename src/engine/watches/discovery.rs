//! Finding out from discovery whether a kind can be watched, and whether it has a status subresource.
//!
//! A built-in group is asked about once. A custom resource's is asked before each watch: its CRD may
//! have lost the status subresource unseen, and proofs would then tolerate too much.

use std::collections::BTreeMap;

use super::{requests::Requests, target::WatchTarget};
use crate::{
    api::discovery::Resources,
    engine::{effect::OwnRequestError, types::RequestId},
};

/// What discovery says of a kind that can be watched.
pub struct Watchable {
    pub has_status: bool,
}

/// What a watch does next about discovery.
pub enum Next {
    Known(Result<Watchable, OwnRequestError>),
    /// Another watch is asking, with this request.
    Wait(RequestId),
    Ask,
}

enum Group {
    Asked(RequestId),
    Known(Resources),
}

/// The built-in groups, by the path of each version.
#[derive(Default)]
pub struct Discovery(BTreeMap<String, Group>);

impl Discovery {
    /// What is known about the target's kind.
    pub fn look_up(&self, target: &WatchTarget, requests: &Requests) -> Next {
        match self.0.get(&target.api_path()) {
            Some(Group::Asked(id)) if requests.is_open(*id) => Next::Wait(*id),
            Some(Group::Known(resources)) => match find(target, resources) {
                // The apiserver may have been upgraded.
                Err(OwnRequestError::Unserved) => Next::Ask,
                found => Next::Known(found),
            },
            Some(Group::Asked(_)) | None => Next::Ask,
        }
    }

    /// The request `id` is asking about the target's group.
    pub fn asked(&mut self, target: &WatchTarget, id: RequestId) {
        self.keep(target, Group::Asked(id));
    }

    /// Its reply has come.
    pub fn answered(
        &mut self,
        target: &WatchTarget,
        resources: Resources,
    ) -> Result<Watchable, OwnRequestError> {
        let found = find(target, &resources);
        self.keep(target, Group::Known(resources));
        found
    }

    fn keep(&mut self, target: &WatchTarget, group: Group) {
        if target.resource.resource().is_built_in() {
            self.0.insert(target.api_path(), group);
        }
    }
}

fn find(target: &WatchTarget, resources: &Resources) -> Result<Watchable, OwnRequestError> {
    let plural = target.resource.resource().plural;
    let verbs = resources.verbs(plural).ok_or(OwnRequestError::Unserved)?;
    if !verbs.iter().any(|verb| verb == "watch") {
        return Err(OwnRequestError::Unwatchable);
    }
    Ok(Watchable {
        has_status: resources.verbs(&format!("{plural}/status")).is_some(),
    })
}
