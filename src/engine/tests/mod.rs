//! The engine, driven through its door against a model of the apiserver.

mod floods;
mod idle;
mod leases;
mod model;
mod reads;
mod review;
mod rig;
mod scenarios;
mod watch_reuse;
