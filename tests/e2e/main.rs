//! Real operators, directly and through the proxy. `CONTRIBUTING.md` has an overview.

mod election;
mod estimate;
mod floods;
mod idle;
mod lint;
mod memory;
mod node;
mod operator;
mod other_elections;
mod overlap;
mod pair;
mod scenarios;
mod side;
mod site;
mod toolchain;
mod wire;
