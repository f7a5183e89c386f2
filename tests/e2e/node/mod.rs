//! The shipped image under a real kubelet, used as a person would: through kubectl, Helm and
//! `kube-hush`. `scripts/e2e-node` runs these.

mod accounts;
mod checks;
mod lifecycle;
mod machine;
mod platforms;
mod routes;
mod space;
mod workloads;
