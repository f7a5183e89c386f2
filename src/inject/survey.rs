//! Reading a pod's surroundings from the cluster. What cannot be read is left unknown.

use tower::BoxError;

use super::pod::{Surroundings, TokenMounts};
use crate::{api::resource::is_dns_name, client::Api};

/// With the first failure to read a list, if there was one.
pub async fn survey(
    api: &Api,
    namespace: &str,
    token_mounts: TokenMounts,
) -> (Surroundings, Option<BoxError>) {
    let mut around = Surroundings::unknown(token_mounts);
    if !is_dns_name(namespace) {
        return (around, Some("the pod names no namespace".into()));
    }
    let list = async |resource| {
        api.list(&format!("/api/v1/namespaces/{namespace}/{resource}"))
            .await
    };
    let (ranges, quotas, minor) = tokio::join!(
        list("limitranges"),
        list("resourcequotas"),
        minor_version(api)
    );
    around.minor_version = minor.ok().flatten();
    let ranges = ranges.map(|it| around.limit_ranges = Some(it));
    let quotas = quotas.map(|it| around.quotas = it);
    (around, ranges.and(quotas).err())
}

/// As in 1.`34`. Managed clusters add a `+`.
pub async fn minor_version(api: &Api) -> Result<Option<u32>, BoxError> {
    let version = api.get("/version").await?;
    let minor = version["minor"]
        .as_str()
        .filter(|_| version["major"] == "1");
    Ok(minor.and_then(|it| it.trim_end_matches('+').parse().ok()))
}
