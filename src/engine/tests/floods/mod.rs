//! Floods: one operator with one worker and one watch, on a model of the apiserver.

mod model;
mod scenarios;
mod storms;
mod world;
