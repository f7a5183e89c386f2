//! What discovery has said of the built-in groups, each of which is asked once.
//!
//! A custom resource's is asked before each watch. Its CRD may have lost the status subresource
//! unseen, and a watch that took status for unimportant would then vouch for too much.

use std::collections::BTreeMap;

use super::{calls::Calls, target::Target};
use crate::{
    api::discovery::Resources,
    engine::effect::{OwnRequestError, RequestId},
};

/// Whether a kind has a status subresource, or why it can't be watched.
pub type Finding = Result<bool, OwnRequestError>;

enum Document {
    Asked(RequestId),
    Known(Resources),
}

pub enum Lookup {
    Found(Finding),
    /// Another watch is asking.
    Wait(RequestId),
    Ask,
}

#[derive(Default)]
pub struct Discovery(BTreeMap<String, Document>);

impl Discovery {
    pub fn look_up(&self, target: &Target, calls: &Calls) -> Lookup {
        match self.0.get(&target.discovery().0) {
            Some(Document::Asked(call)) if calls.is_open(*call) => Lookup::Wait(*call),
            Some(Document::Known(resources)) => match find(target, Some(resources)) {
                // The apiserver may have been upgraded.
                Err(OwnRequestError::Unserved) => Lookup::Ask,
                finding => Lookup::Found(finding),
            },
            Some(Document::Asked(_)) | None => Lookup::Ask,
        }
    }

    pub fn asked(&mut self, target: &Target, call: RequestId) {
        self.keep(target, Document::Asked(call));
    }

    /// `None` if the proxy may not read it.
    pub fn answered(&mut self, target: &Target, resources: Option<Resources>) -> Finding {
        let finding = find(target, resources.as_ref());
        if let Some(resources) = resources {
            self.keep(target, Document::Known(resources));
        }
        finding
    }

    fn keep(&mut self, target: &Target, document: Document) {
        if target.resource.resource().is_built_in() {
            self.0.insert(target.discovery().0, document);
        }
    }
}

fn find(target: &Target, resources: Option<&Resources>) -> Finding {
    // Treating status as an ordinary field is always safe.
    let Some(resources) = resources else {
        return Ok(false);
    };
    let plural = target.resource.resource().plural;
    match resources.verbs(plural).ok_or(OwnRequestError::Unserved)? {
        verbs if verbs.iter().any(|verb| verb == "watch") => {
            Ok(resources.verbs(&format!("{plural}/status")).is_some())
        }
        _ => Err(OwnRequestError::Unwatchable),
    }
}
