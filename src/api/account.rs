//! Reading the names that Kubernetes gives to service accounts and to pods.
//!
//! | What | Its name |
//! |---|---|
//! | A service account's user | `system:serviceaccount:NAMESPACE:NAME` |
//! | A Deployment's pod | `NAME-HASH-SUFFIX`, such as `web-5d8f7c9b6d-x7k2p` |
//! | A StatefulSet's pod | `NAME-ORDINAL`, such as `web-0` |

use super::resource::is_dns_name;

/// Kubernetes draws the generated parts of names from these, so that they spell no word.
const GENERATED_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
/// The length of the random suffix of a generated name.
const SUFFIX_LENGTH: usize = 5;

/// The namespace and the name of a service account.
pub struct ServiceAccount<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ServiceAccount<'a> {
    const PREFIX: &'static str = "system:serviceaccount:";

    /// The account behind a user name. `None` for any other user.
    pub fn of(user: &'a str) -> Option<Self> {
        let (namespace, name) = user.strip_prefix(Self::PREFIX)?.split_once(':')?;
        (is_dns_name(namespace) && is_dns_name(name)).then_some(Self { namespace, name })
    }

    /// The user name that the account authenticates as.
    pub fn user(&self) -> String {
        format!("{}{}:{}", Self::PREFIX, self.namespace, self.name)
    }
}

/// Guesses a pod's workload from the pod's name, and returns it as `kind/name`.
///
/// A pod that fits no pattern stands for itself. `None` for a name that no pod can have.
pub fn workload_of(pod: &str) -> Option<String> {
    if !is_dns_name(pod) {
        return None;
    }
    if let Some(name) = deployment_of(pod) {
        return Some(format!("deployment/{name}"));
    }
    if let Some(name) = stateful_set_of(pod) {
        return Some(format!("statefulset/{name}"));
    }
    Some(format!("pod/{pod}"))
}

fn deployment_of(pod: &str) -> Option<&str> {
    let (replica_set, suffix) = pod.rsplit_once('-')?;
    let (name, hash) = replica_set.rsplit_once('-')?;
    let is_generated = |part: &str| part.chars().all(|c| GENERATED_ALPHABET.contains(c));
    let is_suffix = suffix.len() == SUFFIX_LENGTH && is_generated(suffix);
    let is_hash = (6..=10).contains(&hash.len()) && is_generated(hash);
    (is_suffix && is_hash).then_some(name)
}

fn stateful_set_of(pod: &str) -> Option<&str> {
    let (name, ordinal) = pod.rsplit_once('-')?;
    // Five digits could be a random suffix.
    let is_ordinal = ordinal.len() < SUFFIX_LENGTH && ordinal.parse::<u16>().is_ok();
    is_ordinal.then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_name_tells_its_workload() {
        for (pod, expected) in [
            (
                "my-operator-5d8f7c9b6d-x7k2p",
                Some("deployment/my-operator"),
            ),
            ("my-operator-0", Some("statefulset/my-operator")),
            ("node-agent-x7k2p", Some("pod/node-agent-x7k2p")),
            ("alone", Some("pod/alone")),
            ("a; rm -rf-0", None),
        ] {
            assert_eq!(workload_of(pod).as_deref(), expected);
        }
    }
}
