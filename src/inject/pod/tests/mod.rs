mod resources;
mod security;

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{fields::name, names::*, *};

const PENDING: AdmissionContext = AdmissionContext::unknown(TokenMounts::Pending {
    account_automounts: true,
});
pub const FINAL: AdmissionContext = AdmissionContext::unknown(TokenMounts::Final);

/// Knows a few flags. The tests of the command line cover the proxy's real ones.
pub fn injector() -> Injector {
    let check = |arguments: &[String]| {
        let value = |flag| arguments.iter().find_map(|it| it.strip_prefix(flag));
        Ok(CheckedFlags {
            listen: value("--listen=").unwrap().parse().unwrap(),
            admin_listen: value("--admin-listen=").unwrap().parse().unwrap(),
            max_memory: value("--max-memory=").map_or(32 << 20, |it| it.parse().unwrap()),
        })
    };
    let flags =
        "kubeconfig listen admin-listen state-dir publish-dir max-memory node-agent ca-cert";
    let flags = flags.split(' ').map(String::from).collect();
    Injector::new(
        "hush:1".into(),
        BTreeMap::new(),
        ProxyCommand { flags, check },
    )
    .unwrap()
}

fn pod() -> Value {
    json!({"spec": {"containers": [{"name": "operator", "image": "operator:1"}]}})
}

pub fn admitted_pod() -> Value {
    let token = json!({"name": "token", "mountPath": ACCOUNT_DIR, "readOnly": true});
    let pod = with(pod(), json!({"spec": {"volumes": [{"name": "token"}]}}));
    operator_with(pod, json!({"volumeMounts": [token]}))
}

fn with(mut pod: Value, change: Value) -> Value {
    json_patch::merge(&mut pod, &change);
    pod
}

fn operator_with(mut pod: Value, change: Value) -> Value {
    json_patch::merge(&mut pod["spec"]["containers"][0], &change);
    pod
}

fn annotated(mut pod: Value, annotations: &[(&str, &str)]) -> Value {
    for (name, value) in annotations {
        pod["metadata"]["annotations"][format!("{PREFIX}{name}")] = json!(value);
    }
    pod
}

fn beside(mut pod: Value, container: Value) -> Value {
    pod["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(container);
    pod
}

fn inject(pod: &Value) -> Value {
    injector().inject(pod, &PENDING).unwrap()
}

fn sidecar_of(pod: &Value) -> Value {
    inject(pod)["spec"]["initContainers"][0].take()
}

fn names(items: &Value) -> Vec<&str> {
    list(items).iter().map(name).collect()
}

#[test]
fn the_sidecar_comes_before_other_init_containers_and_leaves_them_alone() {
    let migrate = json!({"name": "migrate"});
    let pod = inject(&with(pod(), json!({"spec": {"initContainers": [migrate]}})));
    let init = &pod["spec"]["initContainers"];
    assert_eq!((name(&init[0]), &init[1]), (SIDECAR, &migrate));
    assert_eq!(init[0]["restartPolicy"], "Always");
}

#[test]
fn each_wiring_sets_its_own_variables_and_mounts() {
    for (wiring, variables, paths) in [
        (
            "both",
            &[KUBECONFIG, SERVICE_HOST, SERVICE_PORT][..],
            &[SHARED_DIR, ACCOUNT_DIR][..],
        ),
        ("kubeconfig", &[KUBECONFIG], &[SHARED_DIR]),
        ("env", &[SERVICE_HOST, SERVICE_PORT], &[ACCOUNT_DIR]),
    ] {
        let pod = inject(&annotated(pod(), &[("wiring", wiring)]));
        let operator = &pod["spec"]["containers"][0];
        let mut set = names(&operator["env"]);
        set.retain(|name| !name.contains("_PORT_") && *name != "KUBERNETES_PORT");
        assert_eq!(set, variables);
        let mount = |path| json!({"name": SHARED_VOLUME, "mountPath": path, "readOnly": true});
        assert_eq!(
            operator["volumeMounts"],
            paths.iter().map(mount).collect::<Value>()
        );
    }
}

#[test]
fn the_address_reaches_the_operator() {
    let pod = inject(&annotated(
        pod(),
        &[("listen", "[::1]:7000"), ("wiring", "env")],
    ));
    let env = &pod["spec"]["containers"][0]["env"];
    let url = "tcp://[::1]:7000";
    assert_eq!(
        Vec::from_iter(list(env).iter().map(|entry| &entry["value"])),
        ["::1", "7000", "7000", url, url, "::1", "7000"]
    );
}

#[test]
fn a_url_of_the_apiserver_is_replaced_and_a_setting_of_that_name_is_not() {
    for (own, wired) in [("tcp://api:443", "tcp://127.0.0.1:6444"), ("443", "443")] {
        let pod = operator_with(
            pod(),
            json!({"env": [{"name": "KUBERNETES_PORT", "value": own}]}),
        );
        let injected = inject(&pod);
        assert_eq!(injected["spec"]["containers"][0]["env"][0]["value"], wired);
        assert!(!is_address_overridden(&injected));
        assert_eq!(uninject(&injected).unwrap(), pod);
    }
}

#[test]
fn the_sidecar_follows_a_meshs_proxy_and_precedes_what_uses_it() {
    let init = json!([
        {"name": "istio-init"}, {"name": "istio-proxy", "restartPolicy": "Always"},
        {"name": "migrate"}, {"name": "logs", "restartPolicy": "Always"},
    ]);
    let pod = with(pod(), json!({"spec": {"initContainers": init}}));
    let injected = inject(&annotated(pod, &[("containers", "migrate")]));
    assert_eq!(
        names(&injected["spec"]["initContainers"]),
        ["istio-init", "istio-proxy", SIDECAR, "migrate", "logs"]
    );
}

#[test]
fn a_meshs_proxy_is_not_wired() {
    let proxy = json!({"name": "linkerd-proxy"});
    let injected = inject(&beside(pod(), proxy.clone()));
    assert_eq!(injected["spec"]["containers"][1], proxy);
}

#[test]
fn after_admission_the_token_moves_to_the_sidecar() {
    let pod = injector().inject(&admitted_pod(), &FINAL).unwrap();
    let mounts = |list: &str| names(&pod["spec"][list][0]["volumeMounts"]);
    assert_eq!(
        mounts("initContainers"),
        [STATE_VOLUME, SHARED_VOLUME, "token"]
    );
    assert_eq!(mounts("containers"), [SHARED_VOLUME, SHARED_VOLUME]);
}

#[test]
fn containers_are_chosen_by_name_or_else_by_having_a_token() {
    let other = json!({"name": "other"});
    let two = beside(admitted_pod(), other.clone());
    let by_token = injector().inject(&two, &FINAL).unwrap();
    assert_eq!(by_token["spec"]["containers"][1], other);

    let three = with(
        beside(pod(), other),
        json!({"spec": {"initContainers": [{"name": "init"}]}}),
    );
    let by_name = inject(&annotated(three, &[("containers", "init, other")]));
    let wired = containers(&by_name).filter(|it| it["env"].is_array());
    assert_eq!(wired.map(name).collect::<Vec<_>>(), ["init", "other"]);
}

#[test]
fn the_sidecar_dials_the_apiserver_that_the_operator_was_given() {
    let (host, other) = (
        json!({"name": SERVICE_HOST, "value": "api.internal"}),
        json!({"name": "A"}),
    );
    let sources =
        json!([{"configMapRef": {"name": "endpoint"}}, {"secretRef": {"name": "private"}}]);
    let pod = operator_with(pod(), json!({"env": [host, other], "envFrom": sources}));
    let injected = inject(&pod);
    let (sidecar, env) = (sidecar_of(&pod), &injected["spec"]["containers"][0]["env"]);
    assert_eq!(
        [&sidecar["env"], &sidecar["envFrom"]],
        [
            &json!([host, {"name": "HTTPS_PROXY"}, {"name": "https_proxy"}]),
            &json!([sources[0]])
        ]
    );
    assert_eq!(
        names(env)[..4],
        [SERVICE_HOST, "A", KUBECONFIG, SERVICE_PORT]
    );
    assert_eq!(env[0]["value"], "127.0.0.1");
    assert_eq!(
        (uninject(&injected).unwrap(), inject(&injected)),
        (pod, injected)
    );
}

#[test]
fn a_secret_is_mounted_in_the_sidecar_only() {
    let pod = inject(&annotated(
        pod(),
        &[("secret", "ca"), ("ca-cert", "/etc/kube-hush/tls.crt")],
    ));
    let readers = containers(&pod).filter(|it| names(&it["volumeMounts"]).contains(&SECRET_VOLUME));
    assert_eq!(readers.map(name).collect::<Vec<_>>(), [SIDECAR]);
    assert_eq!(pod["spec"]["volumes"][2]["secret"]["secretName"], "ca");
}

#[test]
fn an_upstream_kubeconfig_needs_no_token_and_allows_no_mirror() {
    let upstream = [("secret", "far"), ("kubeconfig", "/etc/kube-hush/config")];
    let pod = annotated(pod(), &upstream);
    let refusal = injector().inject(&pod, &PENDING).unwrap_err();
    assert!(refusal.to_string().contains("expected kubeconfig"));
    let pod = annotated(pod, &[("wiring", "kubeconfig")]);
    assert!(is_injected(&injector().inject(&pod, &FINAL).unwrap()));
}

#[test]
fn every_refusal_names_its_cause() {
    let spec = |change| with(pod(), json!({"spec": change}));
    let operator = |change| operator_with(pod(), change);
    let env = |name: &str| operator(json!({"env": [{"name": name, "value": "x"}]}));
    let note = |name, value| annotated(pod(), &[(name, value)]);
    let raw_note =
        |key: &str, value| with(pod(), json!({"metadata": {"annotations": {key: value}}}));
    let mount =
        |path: String| operator(json!({"volumeMounts": [{"name": "v", "mountPath": path}]}));
    for (pod, cause) in [
        (spec(json!({"hostNetwork": true})), "hostNetwork"),
        (spec(json!({"os": {"name": "windows"}})), "Windows"),
        (
            spec(json!({"automountServiceAccountToken": false})),
            "no service-account token",
        ),
        (
            spec(json!({"volumes": [{"name": STATE_VOLUME}]})),
            "volume named kube-hush-state",
        ),
        (
            spec(json!({"initContainers": [{"name": SIDECAR}]})),
            "container named kube-hush",
        ),
        (spec(json!({"containers": []})), "spec.containers"),
        (spec(json!({"volumes": "x"})), "spec.volumes must be a list"),
        (
            operator(json!({"env": {"A": "b"}})),
            "env of container \"operator\"",
        ),
        (
            operator(json!({"ports": [{"name": METRICS_PORT}]})),
            "port named hush-metrics",
        ),
        (
            operator(json!({"ports": [{"containerPort": 6444}]})),
            "port 6444",
        ),
        (
            operator(json!({"args": ["--metrics=:9444"]})),
            "kube-hush/admin-listen",
        ),
        (
            operator(json!({"livenessProbe": {"httpGet": {"port": 9444}}})),
            "port 9444",
        ),
        (
            env(KUBECONFIG),
            "already sets KUBECONFIG; set kube-hush/wiring to env",
        ),
        (
            operator(json!({"env": [{"name": SERVICE_HOST, "value": "$(NODE)"}]})),
            "from other variables",
        ),
        (mount("/root/.kube".into()), "a kubeconfig of its own"),
        (env("HTTPS_PROXY"), "add 127.0.0.1 to its NO_PROXY"),
        (
            mount(format!("{ACCOUNT_DIR}/ca.crt")),
            "serviceaccount/ca.crt",
        ),
        (mount(format!("{SHARED_DIR}/")), "/var/run/kube-hush"),
        (
            beside(admitted_pod(), json!({"name": "b"})),
            "differ in their service-account mount",
        ),
        (note("wireing", "env"), "did you mean \"kube-hush/wiring\""),
        (
            note("admin-port", "1"),
            "did you mean \"kube-hush/admin-listen\"",
        ),
        (
            raw_note("kubehush/inject", json!("enabled")),
            "is kube-hush/inject",
        ),
        (
            raw_note("kubehush/wiring", json!("env")),
            "did you mean \"kube-hush/wiring\"",
        ),
        (
            raw_note("kube-hush.io/wiring", json!("env")),
            "did you mean \"kube-hush/wiring\"",
        ),
        (raw_note("kube-hush/cpu-limit", json!(1)), "in quotes"),
        (
            note("wiring", "all\n!"),
            "\"all\\n!\": expected both, kubeconfig or env",
        ),
        (
            note("containers", "operator,nope"),
            "\"nope\", which is not a container",
        ),
        (note("memory-limit", "64MB"), "expected a quantity"),
        (
            note("memory-limit", "32Mi"),
            "at least 64Mi, twice max-memory",
        ),
        (note("cpu-limit", "1m"), "at least 10m"),
        (note("listen", "127.0.0.1:443"), "1024 or more"),
        (note("listen", "127.0.0.1:9444"), "another port"),
        (note("admin-listen", "127.0.0.1:9000"), "probes"),
        (
            note("ca-cert", "/etc/kube-hush/tls.crt"),
            "kube-hush/secret",
        ),
        (note("state-dir", "/var/run/kube-hush/state"), "apart from"),
        (note("image", "a b"), "image reference"),
        (note("injected", "yes"), "damaged"),
        (note("injected", r#"{"format":4}"#), "newer kube-hush"),
    ] {
        let message = injector()
            .inject(&pod, &PENDING)
            .expect_err(cause)
            .to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn lookalikes_of_a_conflict_are_injected() {
    let proxied = json!([{"name": "HTTPS_PROXY", "value": "p"}, {"name": "no_proxy", "value": "a, 127.0.0.1"}]);
    let own_kubeconfig =
        operator_with(pod(), json!({"env": [{"name": KUBECONFIG, "value": "/k"}]}));
    for pod in [
        operator_with(
            pod(),
            json!({"ports": [{"containerPort": 6444, "protocol": "UDP"}]}),
        ),
        operator_with(pod(), json!({"args": ["--peer=db:9444", "--port=19444"]})),
        operator_with(pod(), json!({"env": proxied})),
        annotated(own_kubeconfig, &[("wiring", "env")]),
        with(
            admitted_pod(),
            json!({"spec": {"automountServiceAccountToken": false}}),
        ),
        with(
            pod(),
            json!({"metadata": {"annotations": {"kube-bench/x": "1"}}}),
        ),
    ] {
        assert_eq!(uninject(&inject(&pod)).unwrap(), pod);
    }
}

#[test]
fn what_others_add_after_injection_survives_uninjecting() {
    let mut injected = inject(&pod());
    let added = json!({"name": "LATER", "value": "1"});
    let env = injected["spec"]["containers"][0]["env"].as_array_mut();
    env.unwrap().push(added.clone());
    assert_eq!(
        uninject(&injected).unwrap(),
        operator_with(pod(), json!({"env": [added]}))
    );
}

#[test]
fn a_sidecar_whose_record_is_gone_can_still_be_taken_out() {
    let injected = with(inject(&pod()), json!({"metadata": null}));
    assert_eq!(uninject(&injected).unwrap(), pod());
}

#[test]
fn the_record_has_format_3_even_if_no_variable_was_replaced() {
    let annotations = &inject(&pod())["metadata"]["annotations"];
    assert_eq!(annotations["kube-hush/injected"], r#"{"format":3}"#);
}

#[test]
fn injecting_again_follows_changed_annotations() {
    let change = [("wiring", "kubeconfig")];
    assert_eq!(
        inject(&annotated(inject(&admitted_pod()), &change)),
        inject(&annotated(admitted_pod(), &change))
    );
}

/// Pods in which each field that the patch touches is absent, null, empty, filled or wrong.
fn odd_pods() -> impl Strategy<Value = Value> {
    (prop::array::uniform8(0..13usize), 0..3usize).prop_map(|(choices, wiring)| {
        let mut choices = choices.into_iter();
        let mut vary = |parent: &mut Value, key: &str, filled: Value| {
            let empty = if filled.is_array() {
                json!([])
            } else {
                json!({})
            };
            parent[key] = match choices.next().unwrap() {
                0..3 => return,
                3..6 => Value::Null,
                6..9 => empty,
                9..12 => filled,
                _ => json!([1]),
            };
        };
        let mut pod = beside(pod(), json!({"name": "second"}));
        let wiring = ["both", "kubeconfig", "env"][wiring];
        let mut metadata = json!({});
        vary(
            &mut metadata,
            "annotations",
            json!({"kube-hush/wiring": wiring}),
        );
        vary(&mut pod, "metadata", metadata);
        vary(
            &mut pod["spec"],
            "initContainers",
            json!([{"name": "init"}]),
        );
        vary(&mut pod["spec"], "volumes", json!([{"name": "token"}]));
        for container in pod["spec"]["containers"].as_array_mut().unwrap() {
            vary(container, "env", json!([{"name": "A"}]));
            vary(
                container,
                "volumeMounts",
                json!([{"name": "token", "mountPath": ACCOUNT_DIR}]),
            );
        }
        pod
    })
}

proptest! {
    #![proptest_config(crate::seeded::seeded(500))]

    #[test]
    fn twice_equals_once_and_uninject_restores(pod in odd_pods()) {
        match injector().inject(&pod, &PENDING) {
            Ok(once) => {
                prop_assert_eq!(&inject(&once), &once);
                prop_assert_eq!(uninject(&once).unwrap(), pod);
            }
            Err(refusal) => {
                let is_expected = matches!(refusal, Refusal::Malformed { .. } | Refusal::ContainersDiffer { .. });
                prop_assert!(is_expected, "{refusal}");
            }
        }
    }
}
