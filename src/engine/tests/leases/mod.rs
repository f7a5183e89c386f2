//! Leader election through stretched Leases.
