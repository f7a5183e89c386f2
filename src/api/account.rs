//! Who is behind a user's name, and which workload is behind a pod's.

use super::resource::is_dns_name;

/// Kubernetes draws the random parts of names from these, so that they spell no word.
const RANDOM: &str = "bcdfghjklmnpqrstvwxz2456789";

pub struct ServiceAccount<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ServiceAccount<'a> {
    const PREFIX: &'static str = "system:serviceaccount:";

    pub fn of(user: &'a str) -> Option<Self> {
        let (namespace, name) = user.strip_prefix(Self::PREFIX)?.split_once(':')?;
        (is_dns_name(namespace) && is_dns_name(name)).then_some(Self { namespace, name })
    }

    pub fn user(&self) -> String {
        format!("{}{}:{}", Self::PREFIX, self.namespace, self.name)
    }
}

/// As `kind/name`, going by how controllers name their pods. `None` for a name that no pod can have.
pub fn workload_of(pod: &str) -> Option<String> {
    let is_random = |part: &str| part.chars().all(|it| RANDOM.contains(it));
    let (rest, last) = pod.rsplit_once('-').unwrap_or_default();
    Some(match rest.rsplit_once('-') {
        _ if !is_dns_name(pod) || pod.starts_with('-') => return None,
        Some((name, hash))
            if last.len() == 5
                && (6..=10).contains(&hash.len())
                && is_random(last)
                && is_random(hash) =>
        {
            format!("deployment/{name}")
        }
        _ if last.len() < 5 && last.parse::<u16>().is_ok() => format!("statefulset/{rest}"),
        _ => format!("pod/{pod}"),
    })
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
