//! Watches that join a stream, on a driver of their own. It checks each event that a client gets
//! against the apiserver's history.

mod client;
mod driver;
mod model;
mod scenarios;
mod server;
