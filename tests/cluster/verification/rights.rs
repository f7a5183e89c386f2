//! What the cluster refuses, the proxy refuses; and what it newly allows, the proxy uses.
//!
//! Each sort of request gets a proxy of its own, since the first refusal is a sign for all others.

use futures_util::future::join_all;
use http::StatusCode;
use serde_json::{Value, json};
use testbed::{Call, Client, Fixture, Proxy, eventually};

use super::support::*;

const READ: &[&str] = &["get", "list", "watch"];
const WRITE: &[&str] = &["create", "patch", "delete"];

/// The requests on a Secret that the proxy can keep from the apiserver.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sort {
    Apply,
    DeleteOfAbsent,
    DryRun,
    Renewal,
}

async fn for_each_sort(scenario: impl AsyncFn(Sort)) {
    let sorts = [
        Sort::Apply,
        Sort::DeleteOfAbsent,
        Sort::DryRun,
        Sort::Renewal,
    ];
    join_all(sorts.map(|sort| scenario(sort))).await;
}

fn on_secrets(verbs: &[&str]) -> Value {
    json!({"apiGroups": [""], "resources": ["secrets"], "verbs": verbs})
}

/// A service account with no role yet, and its proxy.
struct Account {
    t: Fixture,
    sort: Sort,
    proxy: Proxy,
    direct: Client,
}

/// A request that has been answered locally, or joined.
struct Saved {
    call: Call,
    namespace: String,
    name: &'static str,
}

impl Account {
    async fn new(sort: Sort, flags: &[&str]) -> Self {
        let mut t = Fixture::new().await;
        t.user = t.service_account("operator").await;
        let proxy = t.proxy(flags).await;
        let direct = t.plane.client(&t.user);
        Self {
            t,
            sort,
            proxy,
            direct,
        }
    }

    /// Grants all that the tests use in `namespace`. Gives the path of the binding.
    async fn grant_all(&self, namespace: &str) -> String {
        let unbind = json!({
            "apiGroups": ["rbac.authorization.k8s.io"],
            "resources": ["rolebindings"],
            "verbs": ["delete"],
        });
        let rules = json!([on_secrets(READ), on_secrets(WRITE), unbind]);
        self.t.grant(&self.t.user, Some(namespace), rules).await
    }

    async fn save(&self, namespace: &str, name: &'static str) -> Saved {
        let apply = apply_secret(namespace, name, "first");
        let create = async || self.t.admin.send(&apply).await.resource_version();
        let call = match self.sort {
            Sort::DeleteOfAbsent => Call::delete(apply.path()),
            Sort::Apply => apply.clone(),
            Sort::DryRun => {
                create().await;
                apply.clone().dry_run()
            }
            Sort::Renewal => {
                let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
                watch(
                    &format!("{secrets}?fieldSelector=metadata.name%3D{name}"),
                    &create().await,
                    1,
                )
            }
        };
        self.until_saved(&call).await;
        Saved {
            call,
            namespace: namespace.into(),
            name,
        }
    }

    async fn until_saved(&self, call: &Call) {
        if self.sort == Sort::Renewal {
            until_joined(&self.proxy, call).await;
        } else {
            self.proxy.until_local(call).await;
        }
    }

    /// Waits for the apiserver to refuse the request, which the proxy does not get to see.
    async fn until_refused_directly(&self, saved: &Saved) {
        eventually("the apiserver to refuse", async || {
            self.direct.stream(&saved.call).await.status == StatusCode::FORBIDDEN
        })
        .await;
    }

    /// Deletes the service account, and waits for the apiserver to refuse its token.
    async fn kill_token(&self, saved: &Saved) {
        let account = self.t.path("v1", "serviceaccounts", "operator");
        self.t.admin.send(&Call::delete(&account)).await.ok();
        // The apiserver remembers a good token for 10 s. The operator carries on meanwhile, or the
        // pause alone would get its request forwarded.
        eventually("the token to die", async || {
            self.proxy.send(&saved.call).await;
            self.direct.send(&Call::get("/api")).await.status == StatusCode::UNAUTHORIZED
        })
        .await;
    }

    /// The very next repeat must get `status`. A renewal must not show a Secret rotated by now.
    async fn assert_refused(&self, saved: &Saved, status: StatusCode) {
        if self.sort == Sort::Renewal {
            let rotate = apply_secret(&saved.namespace, saved.name, "rotated");
            self.t.admin.send(&rotate).await.ok();
        }
        let reply = self.proxy.send(&saved.call).await;
        assert_eq!(reply.status, status, "{:?} got {}", self.sort, reply.text());
    }

    async fn assert_allowed(&self, saved: &Saved) {
        let reply = self.proxy.send(&saved.call).await;
        let expected = if self.sort == Sort::DeleteOfAbsent {
            404
        } else {
            200
        };
        assert_eq!(
            reply.status,
            expected,
            "{:?} got {}",
            self.sort,
            reply.text()
        );
    }
}

/// An account whose saved request has just lost its role, with no sign to the proxy.
async fn revoked(sort: Sort, flags: &[&str]) -> (Account, Saved) {
    let account = Account::new(sort, flags).await;
    let binding = account.grant_all(&account.t.namespace).await;
    let saved = account.save(&account.t.namespace, "a").await;
    account.t.admin.send(&Call::delete(&binding)).await.ok();
    account.until_refused_directly(&saved).await;
    (account, saved)
}

#[tokio::test]
async fn a_revoked_role_is_refused_within_the_interval() {
    for_each_sort(async |sort| {
        let (account, saved) = revoked(sort, SHORT_INTERVAL).await;
        let_the_interval_pass().await;
        account.assert_refused(&saved, StatusCode::FORBIDDEN).await;
    })
    .await;
}

async fn assert_refused_after_a_403_on(resource: &str) {
    for_each_sort(async |sort| {
        let (account, saved) = revoked(sort, &[]).await;
        let read = Call::get(&account.t.path("v1", resource, "other"));
        assert_eq!(account.proxy.send(&read).await.status, 403);
        account.assert_refused(&saved, StatusCode::FORBIDDEN).await;
    })
    .await;
}

#[tokio::test]
async fn a_revoked_role_is_refused_at_once_after_a_relayed_403() {
    assert_refused_after_a_403_on("secrets").await;
}

#[tokio::test]
async fn a_revoked_role_is_refused_at_once_after_a_relayed_403_on_another_resource() {
    assert_refused_after_a_403_on("configmaps").await;
}

#[tokio::test]
async fn a_binding_deleted_through_the_proxy_is_refused_at_once() {
    for_each_sort(async |sort| {
        let account = Account::new(sort, &[]).await;
        let binding = account.grant_all(&account.t.namespace).await;
        let saved = account.save(&account.t.namespace, "a").await;

        account.proxy.send(&Call::delete(&binding)).await.ok();
        account.until_refused_directly(&saved).await;
        account.assert_refused(&saved, StatusCode::FORBIDDEN).await;
    })
    .await;
}

#[tokio::test]
async fn a_binding_lost_in_one_of_two_namespaces_is_refused_there_within_the_interval() {
    for_each_sort(async |sort| {
        let account = Account::new(sort, SHORT_INTERVAL).await;
        let t = &account.t;
        if sort != Sort::Renewal {
            // The proxy's own watch stays allowed, and so gives no sign.
            t.grant(&t.user, None, json!([on_secrets(READ)])).await;
        }
        let second = t.new_namespace().await;
        account.grant_all(&t.namespace).await;
        let binding = account.grant_all(&second).await;
        let kept = account.save(&t.namespace, "a").await;
        let lost = account.save(&second, "a").await;

        t.admin.send(&Call::delete(&binding)).await.ok();
        account.until_refused_directly(&lost).await;
        let_the_interval_pass().await;
        account.assert_allowed(&kept).await;
        account.assert_refused(&lost, StatusCode::FORBIDDEN).await;
        account.until_saved(&kept.call).await;
    })
    .await;
}

#[tokio::test]
async fn a_role_narrowed_to_one_name_refuses_the_others_within_the_interval() {
    for_each_sort(async |sort| {
        let account = Account::new(sort, SHORT_INTERVAL).await;
        let t = &account.t;
        let binding = account.grant_all(&t.namespace).await;
        let kept = account.save(&t.namespace, "kept").await;
        let lost = account.save(&t.namespace, "lost").await;

        let mut rules = [on_secrets(READ), on_secrets(WRITE)];
        // Only the verb in use is narrowed, so that the proxy's own watch gives no sign.
        rules[usize::from(sort != Sort::Renewal)]["resourceNames"] = json!(["kept"]);
        let (_, role) = binding.rsplit_once('/').unwrap();
        let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{role}");
        t.admin
            .send(&Call::merge_patch(&role, &json!({"rules": rules})))
            .await
            .ok();
        account.until_refused_directly(&lost).await;
        let_the_interval_pass().await;
        account.assert_allowed(&kept).await;
        account.assert_refused(&lost, StatusCode::FORBIDDEN).await;
    })
    .await;
}

/// An account whose token has just died.
async fn with_dead_token(sort: Sort, flags: &[&str]) -> (Account, Saved) {
    let account = Account::new(sort, flags).await;
    account.grant_all(&account.t.namespace).await;
    let saved = account.save(&account.t.namespace, "a").await;
    account.kill_token(&saved).await;
    (account, saved)
}

#[tokio::test]
async fn a_dead_token_is_refused_within_the_interval() {
    for_each_sort(async |sort| {
        let (account, saved) = with_dead_token(sort, SHORT_INTERVAL).await;
        let_the_interval_pass().await;
        account
            .assert_refused(&saved, StatusCode::UNAUTHORIZED)
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_dead_token_is_refused_at_once_after_a_relayed_401() {
    for_each_sort(async |sort| {
        let (account, saved) = with_dead_token(sort, &[]).await;
        let read = Call::get(&account.t.config_map_path("other"));
        assert_eq!(account.proxy.send(&read).await.status, 401);
        account
            .assert_refused(&saved, StatusCode::UNAUTHORIZED)
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_newly_granted_right_to_watch_saves_within_the_interval() {
    let Account { t, proxy, .. } = Account::new(Sort::Apply, SHORT_INTERVAL).await;
    t.grant(&t.user, Some(&t.namespace), json!([on_secrets(WRITE)]))
        .await;
    let apply = apply_secret(&t.namespace, "a", "first");
    eventually("a forward for want of a right", async || {
        proxy.send(&apply).await.forwarded().ok();
        let reason = [("reason", "watch_forbidden")];
        proxy
            .metrics()
            .await
            .count("kube_hush_forwarded_requests_total", &reason)
            > 0
    })
    .await;

    t.grant(&t.user, Some(&t.namespace), json!([on_secrets(READ)]))
        .await;
    let_the_interval_pass().await;
    // A proof takes three forwards. The rest is room for a loaded machine.
    let forwards = proxy.forwards_before_local(&apply, 30).await;
    assert!(forwards.is_some(), "the new right is not used");
}
