//! Which Leases may be stretched: those of client-go's leader election, and no others.
//!
//! A stretch freezes the stored `renewTime`. That is harmless only if every reader waits for the
//! duration in the Lease. The readers of a heartbeat, a lock or a shard's membership often have a
//! threshold of their own, and so do the elections of Python and fabric8.

use http::header;

use crate::{
    api::{lease::Lease, media::Encoding},
    engine::types::Incoming,
};

/// Whether the write of `lease` is in the form that client-go's election gives it.
pub fn is_election(lease: &Lease, incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    let agent = incoming.headers.get(header::USER_AGENT);
    // Only Go clients speak protobuf.
    let is_go = lease.encoding == Encoding::Protobuf
        || agent.is_some_and(|agent| is_client_go(agent.as_bytes()));
    is_go
        && lease.has_election_fields
        && !lease.is_coordinated
        // Labels and owners are how a controller finds the Leases of a group's members.
        && !lease.has_labels_or_owners
        && !is_named_after_holder(route.name, &lease.holder)
        && route.namespace != "kube-node-lease"
}

/// What a Lease's holder has shown of the library that it runs. Its rivals run the same release.
#[derive(Default)]
pub struct HolderLibrary {
    /// The holder that has renewed without reading first. client-go has done so since 1.30, and has
    /// waited for the duration in the Lease since 1.27.
    recent_client_go: Option<String>,
    is_other_protocol: bool,
}

impl HolderLibrary {
    /// Takes in a renewal. `follows_write` says that no read came between it and the last one.
    pub fn saw_renewal(&mut self, renewal: &Lease, follows_write: bool, is_stretched_here: bool) {
        // client-go writes what its last reply showed, which never has the annotation. This holder
        // has read the stored record from a watch, so its readers may not obey the duration.
        if renewal.has_any_stretch_annotation && is_stretched_here {
            self.is_other_protocol = true;
        }
        if follows_write {
            self.recent_client_go = Some(renewal.holder.clone());
        }
    }

    /// Whether the rivals of `holder` are known to wait for the duration in the Lease.
    pub fn obeys_duration(&self, holder: &str) -> bool {
        !self.is_other_protocol && self.recent_client_go.as_deref() == Some(holder)
    }

    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        self.recent_client_go.as_ref().map_or(0, String::len)
    }
}

/// Whether a user agent is client-go's default, which is like
/// `manager/v0.0.0 (linux/amd64) kubernetes/$Format`.
pub fn is_client_go(user_agent: &[u8]) -> bool {
    memchr::memmem::find(user_agent, b") kubernetes/").is_some()
}

/// Such a Lease is one member's, so nobody competes for it.
fn is_named_after_holder(name: &str, holder: &str) -> bool {
    // An identity is often a host's name, an underscore and a random part.
    let host = holder.split('_').next().unwrap_or(holder);
    let before = name.strip_suffix(host);
    let after = name.strip_prefix(host);
    name == host
        || before.is_some_and(|rest| rest.ends_with(['-', '.']))
        || after.is_some_and(|rest| rest.starts_with(['-', '.']))
}
