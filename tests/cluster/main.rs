//! kube-hush against a real kube-apiserver. One binary, so that all tests share a control plane.

mod answers;
mod clients;
mod coalescing;
mod differential;
mod encodings;
mod example;
mod faults;
mod floods;
mod harness;
mod inject;
mod leases;
mod modes;
mod own_watches;
mod reads;
mod renewals;
mod replays;
mod safety;
mod startup;
mod streaming_lists;
mod telemetry;
mod transparency;
mod verification;
mod writes;
