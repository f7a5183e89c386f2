//! Finds the objects on which a sidecar would save an account the most requests.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::{hash::hash, request::Request, scenario::ByBound};
use crate::api::route::Route;

const REPORTED_OBJECTS: usize = 5;
/// When an account has touched this many objects, the less busy half is forgotten.
const MAX_OBJECTS: usize = 20_000;

/// The requests with one verb on one object. This is part of the JSON output.
#[derive(Clone, Serialize)]
pub struct TopObject {
    pub verb: &'static str,
    /// The path without its query, which can contain a command.
    pub path: String,
    pub requests: u64,
    /// How many of the requests would get a local answer at the low bound, with or without the preset.
    pub saved: u64,
    /// How many would in any scenario.
    pub saved_high: u64,
    /// The id of the first request that would be saved, or else of the first request.
    pub audit_id: String,
}

/// Counts one account's requests by verb and object.
#[derive(Default)]
pub struct ObjectCounter(HashMap<u64, TopObject>);

impl ObjectCounter {
    /// Counts a request, and returns the updated counts of its object.
    pub fn add(
        &mut self,
        request: &Request<'_>,
        route: &Route<'_>,
        path: &str,
        is_saved: ByBound<bool>,
    ) -> &TopObject {
        if self.0.len() >= MAX_OBJECTS {
            self.0 = self.take_busiest(MAX_OBJECTS / 2).into_iter().collect();
        }
        let created_name = request.created_name;
        let key = hash((route.verb, path, created_name));
        let object = self.0.entry(key).or_insert_with(|| TopObject {
            verb: route.verb.as_str(),
            path: if route.name.is_empty() && !created_name.is_empty() {
                format!("{path}/{created_name}")
            } else {
                path.into()
            },
            requests: 0,
            saved: 0,
            saved_high: 0,
            audit_id: request.id.into(),
        });
        object.requests += 1;
        object.saved_high += u64::from(is_saved.high);
        if is_saved.low {
            if object.saved == 0 {
                object.audit_id = request.id.into();
            }
            object.saved += 1;
        }
        object
    }

    /// Returns the objects to report, and empties the counter for the next account.
    pub fn take_top(&mut self) -> Vec<TopObject> {
        let busiest = self.take_busiest(REPORTED_OBJECTS);
        busiest.into_iter().map(|(_, object)| object).collect()
    }

    /// Empties the counter, and returns its first `count` entries by saved and then all requests.
    fn take_busiest(&mut self, count: usize) -> Vec<(u64, TopObject)> {
        let mut entries: Vec<_> = self.0.drain().collect();
        // The key breaks ties, because the order of the map differs from run to run.
        entries.sort_unstable_by_key(|(key, object)| {
            (
                Reverse((object.saved, object.saved_high, object.requests)),
                *key,
            )
        });
        entries.truncate(count);
        entries
    }
}
