//! From the command line to a proxy that serves: flags, certificates, state and credentials.

mod certificates;
mod clock;
mod crashes;
mod credentials;
mod flags;
mod kubeconfigs;
mod run;
mod state;
mod tokens;
mod volumes;
