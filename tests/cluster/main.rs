//! kube-hush against a real kube-apiserver. One binary, so that all tests share a control plane.

#[path = "../testbed/mod.rs"]
mod testbed;

mod answers;
mod example;
mod harness;
mod inject;
mod safety;
mod startup;
mod transparency;
