//! Real operators, directly and through the proxy.

#[path = "../testbed/mod.rs"]
mod testbed;
