//! The flags that keep the proxy from answering.

mod exclude;
mod observe;
