//! The SelfSubjectRulesReview, which lists what RBAC lets the caller do in one namespace.
//!
//! A watch stays open after its role is revoked, but a review shows the change at once. A review
//! must name a namespace, and its rules include the cluster-wide ones. It lacks whatever another
//! authorizer, such as a webhook, would allow.

use serde::Deserialize;

use super::{
    Unreadable,
    resource::Resource,
    route::{Route, Verb},
};

/// The path to POST a review to.
pub const PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
/// No namespace can have this name, so it has no RoleBindings and shows only the cluster-wide
/// rules.
const NO_NAMESPACE: &str = "kube-hush.cluster-scope";

/// The body that asks for the rules in `namespace`, or for the cluster-wide ones if it is empty.
pub fn request(namespace: &str) -> String {
    let namespace = if namespace.is_empty() {
        NO_NAMESPACE
    } else {
        namespace
    };
    let review = serde_json::json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    });
    review.to_string()
}

/// A request, as the authorizer sees it. The parts that it lacks are empty.
#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    pub verb: Verb,
    pub resource: Resource<'a>,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The URL path, which counts only for a request that is on no resource.
    pub path: &'a str,
}

impl<'a> Attributes<'a> {
    /// The attributes of a request with that route and path.
    pub fn of(route: &Route<'a>, path: &'a str) -> Self {
        Self {
            verb: route.verb,
            resource: route.resource,
            subresource: route.subresource,
            namespace: route.namespace,
            name: route.name,
            path,
        }
    }

    /// The attributes of a list or a watch. `name` is empty unless the field selector requires a
    /// single name, in which case RBAC authorizes the request by that name.
    pub fn of_collection(
        verb: Verb,
        resource: Resource<'a>,
        namespace: &'a str,
        name: &'a str,
    ) -> Self {
        Self {
            verb,
            resource,
            subresource: "",
            namespace,
            name,
            path: "",
        }
    }
}

/// The rules that a review has returned.
#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    /// The apiserver writes `null` for a list without rules.
    resource_rules: Option<Vec<Rule>>,
    non_resource_rules: Option<Vec<Rule>>,
    /// Another authorizer, such as a cloud's webhook, may allow more.
    pub incomplete: bool,
}

/// A rule on resources, or a rule on other paths. The fields of the other sort are empty.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    verbs: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    non_resource_urls: Vec<String>,
}

impl Rules {
    /// Reads the apiserver's JSON reply to a review.
    pub fn read(body: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Review {
            status: Rules,
        }

        let review: Review = serde_json::from_slice(body).map_err(|_| Unreadable)?;
        let mut rules = review.status;
        // Rules come in any order. Sorted, equal rules compare equal, so that namespaces can share
        // one copy of them.
        if let Some(list) = &mut rules.resource_rules {
            list.sort();
        }
        if let Some(list) = &mut rules.non_resource_rules {
            list.sort();
        }
        Ok(rules)
    }

    /// Whether any rule allows the request.
    pub fn allow(&self, request: &Attributes<'_>) -> bool {
        self.all().any(|rule| rule.allows(request))
    }

    /// An estimate of the bytes of memory that the rules take.
    pub fn bytes(&self) -> usize {
        self.all().map(Rule::bytes).sum()
    }

    fn all(&self) -> impl Iterator<Item = &Rule> {
        let lists = self.resource_rules.iter().chain(&self.non_resource_rules);
        lists.flatten()
    }
}

impl Rule {
    fn allows(&self, request: &Attributes<'_>) -> bool {
        if !includes(&self.verbs, request.verb.as_str()) {
            return false;
        }
        let is_on_resource = !request.resource.plural.is_empty();
        if !is_on_resource {
            return self.allows_path(request.path);
        }
        includes(&self.api_groups, request.resource.group)
            && self.allows_resource(request)
            && self.allows_name(request.name)
    }

    fn allows_path(&self, path: &str) -> bool {
        let mut patterns = self.non_resource_urls.iter();
        patterns.any(|pattern| matches_path(pattern, path))
    }

    fn allows_resource(&self, request: &Attributes<'_>) -> bool {
        let mut patterns = self.resources.iter();
        patterns.any(|pattern| matches_resource(pattern, request))
    }

    /// A rule without names allows every name. `*` is no wildcard here.
    fn allows_name(&self, name: &str) -> bool {
        self.resource_names.is_empty() || self.resource_names.iter().any(|listed| listed == name)
    }

    fn bytes(&self) -> usize {
        let lists = [
            &self.verbs,
            &self.api_groups,
            &self.resources,
            &self.resource_names,
            &self.non_resource_urls,
        ];
        let words = lists.into_iter().flatten();
        let word_bytes: usize = words.map(|word| 2 * size_of::<String>() + word.len()).sum();
        size_of::<Self>() + word_bytes
    }
}

/// Whether `list` has `wanted` or the wildcard.
fn includes(list: &[String], wanted: &str) -> bool {
    list.iter().any(|entry| entry == "*" || entry == wanted)
}

/// A pattern is a whole path, or a prefix and then `*`.
fn matches_path(pattern: &str, path: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => path.starts_with(prefix),
        None => path == pattern,
    }
}

/// RBAC knows `*`, `pods`, `pods/status` and `*/status`, but not `pods/*`.
fn matches_resource(pattern: &str, request: &Attributes<'_>) -> bool {
    let plural = request.resource.plural;
    match pattern.split_once('/') {
        None => pattern == "*" || (pattern == plural && request.subresource.is_empty()),
        Some((_, "")) => false,
        Some((resource, subresource)) => {
            (resource == "*" || resource == plural) && subresource == request.subresource
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_match_as_rbac_matches_them() {
        let rules = Rules::read(
            br#"{"status":{"incomplete":false,
            "nonResourceRules":[{"verbs":["get"],"nonResourceURLs":["/openapi/*","/version"]}],
            "resourceRules":[
                {"verbs":["patch"],"apiGroups":[""],"resources":["secrets"],"resourceNames":["a"]},
                {"verbs":["*"],"apiGroups":["apps"],"resources":["deployments","*/scale","pods/*"]}
            ]}}"#,
        )
        .unwrap();
        for (request, is_allowed) in [
            ("PATCH /api/v1/namespaces/n/secrets/a", true),
            ("PATCH /api/v1/namespaces/n/secrets/b", false),
            ("DELETE /api/v1/namespaces/n/secrets/a", false),
            ("PATCH /apis/other/v1/namespaces/n/secrets/a", false),
            ("DELETE /apis/apps/v1/namespaces/n/deployments/a", true),
            ("PUT /apis/apps/v1/namespaces/n/deployments/a/status", false),
            ("PUT /apis/apps/v1/namespaces/n/replicasets/a/scale", true),
            ("PUT /apis/apps/v1/namespaces/n/pods/a/status", false),
            ("GET /openapi/v3/apis/apps/v1", true),
            ("GET /version", true),
            ("GET /version/more", false),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            let route = Route::parse(&method.parse().unwrap(), path, "");
            let attributes = Attributes::of(&route, path);
            assert_eq!(rules.allow(&attributes), is_allowed, "{request}");
        }
    }

    #[test]
    fn a_user_without_rules_gets_null_for_them() {
        let body =
            br#"{"status":{"resourceRules":null,"nonResourceRules":null,"incomplete":true}}"#;
        assert_eq!(Rules::read(body).unwrap().bytes(), 0);
        assert!(Rules::read(br#"{"kind":"Status","status":"Failure"}"#).is_err());
    }
}
