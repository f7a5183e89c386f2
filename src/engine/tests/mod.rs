//! The engine, driven through its door against a model of the apiserver.

mod model;
mod purity;
mod rig;
mod scenarios;
