//! Nearly all replies have one of a few heads, which proofs share to save memory.

use std::{collections::VecDeque, sync::Arc};

use crate::{api::reply::Reply, engine::types::Head};

const SHARED_HEADS: usize = 16;

/// The heads that were last made.
#[derive(Default)]
pub struct Heads(VecDeque<Arc<Head>>);

impl Heads {
    /// The head with which to repeat `reply`.
    pub fn of(&mut self, reply: &Reply<'_>) -> Arc<Head> {
        if let Some(head) = self.0.iter().find(|head| head.matches(reply)) {
            return head.clone();
        }
        let head = Arc::new(Head::new(reply.code, reply.headers));
        self.0.push_front(head.clone());
        self.0.truncate(SHARED_HEADS);
        head
    }
}
