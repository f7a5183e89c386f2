//! What a request's method, path and query ask of the apiserver.

use std::borrow::Cow;

use http::Method;

use super::resource::Resource;

/// A verb as the audit log spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    /// Paths outside the resource API are logged by their method.
    Post,
    Put,
    Head,
    Other,
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
            Self::Post => "post",
            Self::Put => "put",
            Self::Head => "head",
            Self::Other => "other",
        }
    }

    pub fn is_write(self) -> bool {
        !matches!(
            self,
            Self::Get | Self::List | Self::Watch | Self::Head | Self::Other
        )
    }
}

/// A raw query string.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a>(pub &'a str);

impl<'a> Query<'a> {
    /// The first value, which is the one that the apiserver uses.
    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        // Only an escape can spell a name otherwise. Go drops a pair that holds a semicolon.
        let may_have_name = |pair: &&str| {
            let mut own = pair.bytes().take_while(|byte| *byte != b'=');
            pair.starts_with(name) || own.any(|byte| byte == b'%')
        };
        let pairs = self.0.split('&').filter(may_have_name);
        pairs
            .filter(|pair| !pair.contains(';'))
            .flat_map(|pair| form_urlencoded::parse(pair.as_bytes()))
            .find_map(|(key, value)| (key == name).then_some(value))
    }

    pub fn is_dry_run(self) -> bool {
        self.get("dryRun").is_some_and(|value| value == "All")
    }

    /// Whether a read asks for the present. One that names a version accepts a stale cache.
    pub fn is_consistent(self) -> bool {
        self.get("resourceVersion").is_none_or(|it| it.is_empty())
    }

    /// Whether a boolean parameter is on. Even an empty value turns it on.
    pub fn is_set(self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    /// The same without the parameters of these names, which must be spelled plainly.
    pub fn without(self, names: &[&str]) -> String {
        let is_kept = |pair: &&str| !pair.is_empty() && !names.contains(&name_of(pair));
        let pairs: Vec<_> = self.0.split('&').filter(is_kept).collect();
        pairs.join("&")
    }

    /// Whether every reader finds the same names in it.
    pub fn is_plain(self) -> bool {
        !self.0.contains(';') && !self.0.split('&').any(|pair| name_of(pair).contains('%'))
    }

    /// A spelling that it shares only with queries that differ in order, or in `timeout`.
    pub fn canonical(self) -> String {
        let counts = |pair: &&str| !pair.is_empty() && !is_timeout(pair);
        let mut pairs: Vec<_> = self.0.split('&').filter(counts).collect();
        // The first of two equal names wins, so the sort is stable and an escaped name prevents it.
        if !pairs.iter().any(|pair| name_of(pair).contains('%')) {
            pairs.sort_by_key(|pair| name_of(pair));
        }
        pairs.join("&")
    }
}

fn name_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default()
}

/// A malformed timeout makes the apiserver refuse the request, so it counts.
fn is_timeout(pair: &str) -> bool {
    let Some(mut rest) = pair.strip_prefix("timeout=") else {
        return false;
    };
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let unit = ["ms", "s", "m", "h"]
            .iter()
            .find_map(|unit| tail.strip_prefix(unit));
        match (number.parse::<f32>(), unit) {
            (Ok(0.0..1e6), Some(tail)) if !number.contains(['+', '-']) => rest = tail,
            _ => return false,
        }
    }
    true
}

/// The parts that a request lacks are empty.
#[derive(Clone, Copy, Debug)]
pub struct Route<'a> {
    pub verb: Verb,
    pub resource: Resource<'a>,
    pub version: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
    pub query: Query<'a>,
}

/// The apiserver routes on the decoded path, so an escaped name is the same object.
pub fn decode_path(path: &str) -> Cow<'_, str> {
    if !path.contains('%') {
        return Cow::Borrowed(path);
    }
    percent_encoding::percent_decode_str(path).decode_utf8_lossy()
}

impl<'a> Route<'a> {
    pub fn parse(method: &Method, decoded_path: &'a str, query: &'a str) -> Self {
        let query = Query(query);
        let mut buffer = [""; 10];
        let (group, version, rest) = match segments(decoded_path, &mut buffer) {
            ["api", version, rest @ ..] if !rest.is_empty() => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => (*group, *version, rest),
            _ => ("", "", &[][..]),
        };
        let (legacy_watch, rest) = match rest {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize", ..] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let [plural, name, subresource] = [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or(""));
        let verb = match *method {
            _ if plural.is_empty() => plain_verb(method),
            Method::GET | Method::HEAD if legacy_watch => Verb::Watch,
            Method::GET | Method::HEAD if !name.is_empty() => Verb::Get,
            Method::GET | Method::HEAD if query.is_set("watch") => Verb::Watch,
            Method::GET | Method::HEAD => Verb::List,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if name.is_empty() => Verb::DeleteCollection,
            Method::DELETE => Verb::Delete,
            _ => Verb::Other,
        };
        let resource = Resource { group, plural };
        Self {
            verb,
            resource,
            version,
            namespace,
            name,
            subresource,
            query,
        }
    }

    pub fn is_resource(&self) -> bool {
        !self.resource.plural.is_empty()
    }

    /// Whether the subresource leads to a container or a server instead of a stored object.
    pub fn is_stream(&self) -> bool {
        matches!(
            self.subresource,
            "attach" | "exec" | "log" | "portforward" | "proxy"
        )
    }

    /// Whether it is on an object, its status or its scale. Any other subresource can mean
    /// anything, and can reply with a stream.
    pub fn is_plain(&self) -> bool {
        matches!(self.subresource, "" | "status" | "scale")
    }
}

/// Resolves `.` and `..`, as a gateway in front of the apiserver might.
fn segments<'a, 'b>(path: &'a str, buffer: &'b mut [&'a str]) -> &'b [&'a str] {
    let mut depth: usize = 0;
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => depth = depth.saturating_sub(1),
            _ => {
                if let Some(slot) = buffer.get_mut(depth) {
                    *slot = segment;
                }
                depth += 1;
            }
        }
    }
    &buffer[..depth.min(buffer.len())]
}

fn plain_verb(method: &Method) -> Verb {
    match *method {
        Method::GET => Verb::Get,
        Method::HEAD => Verb::Head,
        Method::POST => Verb::Post,
        Method::PUT => Verb::Put,
        Method::PATCH => Verb::Patch,
        Method::DELETE => Verb::Delete,
        _ => Verb::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(request: &str) -> String {
        let (method, target) = request.split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = decode_path(path);
        let r = Route::parse(&method.parse().unwrap(), &path, query);
        format!(
            "{} {}|{}|{}|{}",
            r.verb.as_str(),
            r.resource,
            r.namespace,
            r.name,
            r.subresource
        )
    }

    #[test]
    fn routes_are_read_as_the_apiserver_reads_them() {
        for (request, expected) in [
            ("GET /version", "get |||"),
            ("POST /apis/apps/v1", "post |||"),
            ("GET /api/v1/pods", "list pods|||"),
            ("GET /api/v1/pods?&watch", "watch pods|||"),
            ("GET /api/v1/pods?watch=False", "list pods|||"),
            ("GET /api/v1/pods?w%61tch=1", "watch pods|||"),
            ("GET /api/v1/watch/namespaces/a/pods/b", "watch pods|a|b|"),
            ("GET /api/v1/namespaces/a/pods/b?watch=1", "get pods|a|b|"),
            ("PATCH /api/v1/namespaces/a?", "patch namespaces||a|"),
            (
                "PUT /api/v1/namespaces/a/finalize",
                "update namespaces||a|finalize",
            ),
            (
                "PUT /apis/apps/v1/namespaces/a/deployments/b/scale",
                "update deployments.apps|a|b|scale",
            ),
            (
                "DELETE /api/v1/namespaces/a/pods/",
                "deletecollection pods|a||",
            ),
            (
                "DELETE /api/v1//namespaces/a/x/../pods/%62/",
                "delete pods|a|b|",
            ),
            (
                "POST /api/v1/namespaces/a/pods/b/proxy/1/2/3/4/5/6",
                "create pods|a|b|proxy",
            ),
        ] {
            assert_eq!(parsed(request), expected, "{request}");
        }
    }

    #[test]
    fn only_what_the_apiserver_takes_for_a_dry_run_is_one() {
        assert!(Query("a=b&dryRun=All").is_dry_run());
        for query in ["dryRun=", "dryRun=All;x", "xdryRun=All", "a=dryRun=All"] {
            assert!(!Query(query).is_dry_run(), "{query}");
        }
    }
}
