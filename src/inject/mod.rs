//! Putting the sidecar into pods: one patch, and the routes that lead to it.

pub mod manifest;
pub mod pod;
pub mod survey;
pub mod webhook;
mod yaml;
