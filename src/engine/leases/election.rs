//! Which Leases may be stretched: those of client-go's leader election, and no others.
//!
//! A stretch freezes the stored `renewTime`. That is harmless only if every reader waits for the
//! duration in the Lease. The readers of a heartbeat, a lock or a shard's membership often have a
//! threshold of their own, and so do the elections of Python and fabric8.

use http::header;

use crate::{
    api::{lease::Lease, media::Encoding},
    engine::request::Incoming,
};

/// Whether the write of `lease` is in the form that client-go's election gives it.
pub fn is_election(lease: &Lease, incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    let agent = incoming.headers.get(header::USER_AGENT);
    let is_go =
        lease.encoding == Encoding::Protobuf || agent.is_some_and(|it| is_client_go(it.as_bytes()));
    is_go
        && lease.counts_terms
        && !lease.is_coordinated
        // Labels and owners are how a controller finds the Leases of a group's members.
        && !lease.has_labels_or_owners
        && !is_named_after_holder(route.name, &lease.holder)
        && route.namespace != "kube-node-lease"
}

/// Its default is like `manager/v0.0.0 (linux/amd64) kubernetes/$Format`.
pub fn is_client_go(user_agent: &[u8]) -> bool {
    memchr::memmem::find(user_agent, b") kubernetes/").is_some()
}

/// Such a Lease is one member's, so nobody competes for it.
fn is_named_after_holder(name: &str, holder: &str) -> bool {
    // An identity is often a host's name, an underscore and a random part.
    let host = holder.split('_').next().unwrap_or(holder);
    let is_separator = |it: char| matches!(it, '-' | '.');
    let before = name.strip_suffix(host);
    let after = name.strip_prefix(host);
    name == host
        || before.is_some_and(|it| it.ends_with(is_separator))
        || after.is_some_and(|it| it.starts_with(is_separator))
}
