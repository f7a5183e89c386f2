//! Finding the resources whose objects pile up. Nothing slows that, since each create is new.

use std::time::{Duration, Instant};

use super::{
    finding::{Calming, Flood, FloodKind},
    rate::Rate,
};
use crate::{
    api::route::Verb,
    engine::{
        rules::floods::pile::is_pile_up,
        store::{Cache, Weighed},
        types::{ObjectKey, ResourceKey},
    },
};

const BUDGET_BYTES: usize = 64 << 10;
const WINDOW: Duration = Duration::from_mins(2);
/// A pile-up has ended after this long without a create.
const PAUSE: Duration = Duration::from_secs(15);

/// The operator's creates less its deletes, by resource.
pub struct Piles(Cache<ResourceKey, Pile>);

struct Pile {
    /// The collection of the last create.
    collection: ObjectKey,
    total: i64,
    rate: Rate,
    last_create: Instant,
}

impl Weighed for Pile {
    fn weight(&self) -> usize {
        size_of::<Self>() + 2 * self.collection.as_str().len()
    }
}

impl Piles {
    pub fn new() -> Self {
        Self(Cache::new(BUDGET_BYTES))
    }

    /// Counts a create or a delete of `object`, as 1 or -1.
    pub fn add(&mut self, object: &ObjectKey, growth: i64, now: Instant) {
        let resource = ResourceKey::new(object.resource());
        let collection = ObjectKey::new(object.resource(), object.namespace(), "");
        if self.0.touch(&resource).is_none() {
            let pile = Pile {
                collection: collection.clone(),
                total: 0,
                rate: Rate::new(WINDOW, now),
                last_create: now,
            };
            self.0.put(resource.clone(), pile);
        }
        self.0.change(&resource, |pile| {
            if growth > 0 {
                if now - pile.last_create > PAUSE {
                    pile.rate = Rate::new(WINDOW, now);
                }
                pile.collection = collection;
                pile.last_create = now;
            }
            pile.total += growth;
            pile.rate.add(growth as f64, now);
        });
    }

    /// Adds the pile-ups that are going on to `floods`.
    pub fn find(&self, floods: &mut Vec<Flood>, now: Instant) {
        for (_, pile) in self.0.iter() {
            let per_second = pile.rate.per_second(now);
            let (_, duration) = pile.rate.recent(now);
            if now - pile.last_create > PAUSE || !is_pile_up(per_second, duration) {
                continue;
            }
            let (kind, calming) = (FloodKind::PileUp, Calming::NotSlowed);
            floods.push(Flood {
                piled_up: Some(pile.total.try_into().unwrap_or(0)),
                ..Flood::new(kind, &pile.collection, Verb::Create, per_second, calming)
            });
        }
    }
}
