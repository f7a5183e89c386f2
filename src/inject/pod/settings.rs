//! A pod's `kube-hush/` annotations, read and checked.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Component, Path},
};

use serde_json::Value;

use super::{
    ACCOUNT_DIR, Injector, LABEL, PREFIX, Refusal, SECRET_DIR, SHARED_DIR, Surroundings, resources,
};

/// The annotations that are neither resources nor flags of the proxy.
const OWN: [&str; 4] = ["containers", "wiring", "image", "secret"];
/// The flags that every sidecar gets, unless an annotation has another value.
const FIXED_FLAGS: [(&str, &str); 4] = [
    ("listen", "127.0.0.1:6444"),
    ("admin-listen", "[::]:9444"),
    ("state-dir", "/var/lib/kube-hush"),
    ("publish-dir", SHARED_DIR),
];
const FILE_FLAGS: [&str; 3] = ["kubeconfig", "ca-cert", "ca-key"];
const BINARY_DIR: &str = "/usr/local/bin";

/// The proxy's command line. Each of its flags is an annotation.
#[derive(Clone)]
pub struct ProxyCommand {
    pub flags: Vec<String>,
    /// Parses arguments as the proxy will, or says on one line why it would not.
    pub check: fn(&[String]) -> Result<CheckedFlags, String>,
}

/// The values that the rest of the pod depends on.
pub struct CheckedFlags {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub max_memory: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wiring {
    Both,
    Kubeconfig,
    Env,
}

impl Wiring {
    pub fn sets_kubeconfig(self) -> bool {
        self != Self::Env
    }

    pub fn sets_env(self) -> bool {
        self != Self::Kubeconfig
    }
}

pub struct Settings {
    pub containers: Option<Vec<String>>,
    pub wiring: Wiring,
    pub image: String,
    pub secret: Option<String>,
    pub resources: Value,
    pub arguments: Vec<String>,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub state_dir: String,
    pub publish_dir: String,
    /// False when the proxy's upstream is a kubeconfig.
    pub needs_token: bool,
}

impl Settings {
    pub fn read(pod: &Value, injector: &Injector, around: &Surroundings) -> Result<Self, Refusal> {
        let given = collect(pod, injector)?;
        let flags = injector.proxy.flags.iter();
        let mut arguments: Vec<_> = flags
            .filter_map(|flag| Some(format!("--{flag}={}", given.get(flag)?)))
            .collect();
        let checked = (injector.proxy.check)(&arguments).map_err(Refusal::BadFlags)?;
        check_addresses(&checked)?;
        check_paths(&given)?;
        let resources = resources::read(pod, around, &given, checked.max_memory)?;
        arguments.extend(
            resources
                .smaller_ledger
                .map(|it| format!("--max-memory={it}MiB")),
        );
        let split = |names: &String| names.split(',').map(|it| it.trim().to_owned()).collect();
        Ok(Self {
            containers: given.get("containers").map(split),
            wiring: wiring(&given)?,
            image: image(&given["image"])?,
            secret: given.get("secret").map(|it| secret(it)).transpose()?,
            resources: resources.field,
            arguments,
            listen: checked.listen,
            admin_listen: checked.admin_listen,
            state_dir: given["state-dir"].clone(),
            publish_dir: given["publish-dir"].clone(),
            needs_token: !given.contains_key("kubeconfig"),
        })
    }
}

/// Values by name: the pod's over the injector's over the built-in ones.
fn collect(pod: &Value, injector: &Injector) -> Result<BTreeMap<String, String>, Refusal> {
    let built_in = FIXED_FLAGS.into_iter().chain([("image", &*injector.image)]);
    let mut given: BTreeMap<_, _> = built_in.map(|(k, v)| (k.into(), v.into())).collect();
    for (name, value) in &injector.defaults {
        let name = known_name(&format!("{PREFIX}{name}"), &injector.proxy)?;
        given.insert(name, value.trim().to_owned());
    }
    let annotations = pod["metadata"]["annotations"].as_object();
    for (key, value) in annotations.into_iter().flatten() {
        if is_meant_for_us(key) && key != LABEL {
            let name = known_name(key, &injector.proxy)?;
            let value = value.as_str().ok_or(Refusal::Unquoted(key.clone()))?;
            given.insert(name, value.trim().to_owned());
        }
    }
    Ok(given)
}

/// Also true for slips in the prefix, such as `kubehush/` and `kube-hush.io/`.
pub fn is_meant_for_us(key: &str) -> bool {
    let prefix = key.split(['/', '.']).next().unwrap_or_default();
    strsim::damerau_levenshtein(&prefix.to_lowercase(), "kube-hush") <= 1
}

fn known_name(key: &str, proxy: &ProxyCommand) -> Result<String, Refusal> {
    let flags = proxy.flags.iter().map(String::as_str);
    let known = OWN.into_iter().chain(resources::ANNOTATIONS).chain(flags);
    let name = key.rsplit('/').next().unwrap_or_default();
    if name == "inject" {
        return Err(Refusal::NotTheLabel(key.to_owned()));
    }
    // The ports are parts of addresses.
    let sought = name.to_lowercase().replace("port", "listen");
    let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(known, &sought));
    let nearest = nearest.unwrap_or_default().to_owned();
    match key.strip_prefix(PREFIX) == Some(&nearest) {
        true => Ok(nearest),
        false => Err(Refusal::UnknownAnnotation {
            key: key.to_owned(),
            nearest,
        }),
    }
}

fn wiring(given: &BTreeMap<String, String>) -> Result<Wiring, Refusal> {
    let text = given.get("wiring").map_or("both", String::as_str);
    let refuse = |expected| Err(Refusal::bad_value("wiring", text, expected));
    let wiring = match text.to_lowercase().as_str() {
        "both" => Wiring::Both,
        "kubeconfig" => Wiring::Kubeconfig,
        "env" => Wiring::Env,
        _ => return refuse("expected both, kubeconfig or env"),
    };
    if wiring.sets_env() && given.contains_key("kubeconfig") {
        return refuse(
            "expected kubeconfig, because kube-hush/kubeconfig leaves no service account to mirror",
        );
    }
    Ok(wiring)
}

fn image(text: &str) -> Result<String, Refusal> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    match !text.is_empty() && text.chars().all(allowed) {
        true => Ok(text.to_owned()),
        false => Err(Refusal::bad_value(
            "image",
            text,
            "expected an image reference",
        )),
    }
}

fn secret(text: &str) -> Result<String, Refusal> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    match !text.is_empty() && text.chars().all(allowed) {
        true => Ok(text.to_owned()),
        false => Err(Refusal::bad_value(
            "secret",
            text,
            "expected a Secret's name",
        )),
    }
}

fn check_addresses(flags: &CheckedFlags) -> Result<(), Refusal> {
    let (listen, admin) = (flags.listen, flags.admin_listen);
    let refuse = |name, address: SocketAddr, expected| {
        Err(Refusal::bad_value(name, &address.to_string(), expected))
    };
    for (name, address) in [("listen", listen), ("admin-listen", admin)] {
        if address.port() < 1024 {
            return refuse(
                name,
                address,
                "expected a port of 1024 or more, because the sidecar is not root",
            );
        }
    }
    if !admin.ip().is_unspecified() {
        return refuse(
            "admin-listen",
            admin,
            "expected [::] or 0.0.0.0, where the kubelet's probes arrive",
        );
    }
    if listen.port() == admin.port() {
        return refuse(
            "listen",
            listen,
            "expected another port than that of kube-hush/admin-listen",
        );
    }
    Ok(())
}

fn check_paths(given: &BTreeMap<String, String>) -> Result<(), Refusal> {
    let is_direct = |path: &Path| {
        path.is_absolute() && !path.components().any(|part| part == Component::ParentDir)
    };
    for name in FILE_FLAGS {
        if let Some(text) = given.get(name)
            && let path = Path::new(text)
            && !(is_direct(path) && path.starts_with(SECRET_DIR) && given.contains_key("secret"))
        {
            let expected =
                format!("expected a file in {SECRET_DIR}, where kube-hush/secret mounts a Secret");
            return Err(Refusal::bad_value(name, text, expected));
        }
    }
    let mut taken = vec![ACCOUNT_DIR, SECRET_DIR, BINARY_DIR];
    for name in ["state-dir", "publish-dir"] {
        let text = &given[name];
        let path = Path::new(text);
        let overlaps = |other: &&str| path.starts_with(other) || Path::new(other).starts_with(path);
        if !is_direct(path) || text.contains(':') || taken.iter().any(overlaps) {
            let expected = format!("expected an absolute path apart from {taken:?}");
            return Err(Refusal::bad_value(name, text, expected));
        }
        taken.push(text);
    }
    Ok(())
}
