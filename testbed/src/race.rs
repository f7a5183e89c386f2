//! Requests that are sent straight after another writer's reply, and so race with its event.

use serde_json::json;

use super::call::Call;
use super::fixture::{Fixture, config_map};
use super::proxy::Proxy;

impl Fixture {
    /// In each round somebody edits an object, and the operator at once applies it again. Counts
    /// the applies that were answered locally.
    pub async fn swallowed_repairs(&self, proxy: &Proxy, rounds: usize) -> usize {
        let apply = self.apply_config_map("repaired", "wanted");
        let edit = Call::merge_patch(apply.path(), &json!({"data": {"key": "drifted"}}));
        self.count_swallowed(proxy, &edit, &apply, rounds).await
    }

    /// In each round somebody creates an object, and the operator at once deletes it. Counts the
    /// deletes that were answered locally.
    pub async fn swallowed_deletes(&self, proxy: &Proxy, rounds: usize) -> usize {
        let create = Call::post(
            &self.collection("v1", "configmaps"),
            &config_map("unwanted", "1"),
        );
        let delete = Call::delete(&self.config_map_path("unwanted"));
        self.count_swallowed(proxy, &create, &delete, rounds).await
    }

    async fn count_swallowed(
        &self,
        proxy: &Proxy,
        drift: &Call,
        repair: &Call,
        rounds: usize,
    ) -> usize {
        let mut swallowed = 0;
        for _ in 0..rounds {
            proxy.until_local(repair).await;
            // A round brings two events, and a watch that brings more than it saves is stopped.
            for _ in 0..2 {
                proxy.send(repair).await;
            }
            let drifted = self.admin.send(drift).await;
            let reply = proxy.send(repair).await;
            // Only now, so that parsing gives the event no head start.
            drifted.ok();
            if reply.is_local() {
                swallowed += 1;
                // The next round needs the object repaired.
                proxy.until_forwarded(repair).await;
            }
        }
        swallowed
    }
}
