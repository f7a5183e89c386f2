//! The webhook's Helm chart.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testbed::*;

use super::support::*;

async fn template(namespace: &str, values: &str) -> Finished {
    let mut helm = Tool::Helm.command().await;
    helm.args([
        "template",
        "--kube-version=1.29.0",
        "-n",
        namespace,
        "--set",
        values,
    ]);
    Process::run(helm.arg(in_repository("manifests/chart"))).await
}

/// Renders the chart with `helm`, from a file of `values`.
async fn template_from_file(helm: Tool, values: Value) -> Finished {
    let mut helm = helm.command().await;
    helm.args(["template", "--kube-version=1.29.0", "--values=-"])
        .arg(in_repository("manifests/chart"));
    let values = with(json!({"image": {"repository": "r"}}), values);
    piped(&mut helm, &values.to_string()).await
}

fn pod_template(rendered: Finished) -> Value {
    of_kind(&documents(&rendered.success()), "Deployment")["spec"]["template"].clone()
}

fn sorted(mut objects: Vec<Value>) -> Vec<Value> {
    objects.retain(|it| it.is_object() && it["kind"] != "Namespace");
    objects.sort_by_key(|it| json!([it["kind"], it["metadata"]["name"]]).to_string());
    objects
}

#[tokio::test]
async fn it_installs_what_kustomize_does() {
    for (dir, cert_manager) in [("manifests", false), ("certs", true)] {
        let values = format!("image.repository=kube-hush,certManager={cert_manager}");
        let rendered = documents(&template("kube-hush", &values).await.success());
        assert_eq!(
            sorted(rendered),
            sorted(kustomize(&in_repository(dir)).await)
        );
    }
}

#[tokio::test]
async fn its_values_reach_the_objects() {
    let values = "image.repository=r,sidecar.preset=quiet,readLimits=false,certManager=true,priorityClassName=high,\
        monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,monitoring.labels.release=mine";
    let text = template("elsewhere", values).await.success();
    assert!(!text.contains("namespace: kube-hush\n") && !text.contains("limitranges"));
    assert!(
        text.contains("kube-hush-webhook.elsewhere.svc")
            && text.contains("elsewhere/kube-hush-webhook")
    );
    let objects = documents(&text);
    let pod = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(
        [&pod["containers"][0]["args"][1], &pod["priorityClassName"]],
        ["--set=preset=quiet", "high"]
    );
    for (kind, file) in [("PodMonitor", "pod-monitor"), ("PrometheusRule", "alerts")] {
        let original = documents(&shipped(&format!("manifests/monitoring/{file}.yaml")));
        assert_eq!(of_kind(&objects, kind)["spec"], original[0]["spec"]);
        assert_eq!(
            of_kind(&objects, kind)["metadata"]["labels"]["release"],
            "mine"
        );
    }
    assert_eq!(
        of_kind(&objects, "ConfigMap")["data"]["kube-hush.json"],
        shipped("grafana/kube-hush.json")
    );
}

/// Helm reads nothing outside a chart, and prints a line for each symbolic link in it.
#[test]
fn its_files_are_copies_of_the_shipped_ones() {
    for entry in std::fs::read_dir(in_repository("manifests/chart/files")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let original = match name.as_str() {
            "dashboard.json" => "grafana/kube-hush.json".to_owned(),
            "webhook-certificate.yaml" => format!("certs/{name}"),
            "alerts.yaml" | "pod-monitor.yaml" => format!("manifests/monitoring/{name}"),
            _ => format!("manifests/webhook/{name}"),
        };
        let copy = format!("manifests/chart/files/{name}");
        assert!(
            shipped(&original) == shipped(&copy),
            "run: cp {original} {copy}"
        );
    }
}

#[tokio::test]
async fn helm_prints_nothing_but_the_objects() {
    for helm in [Tool::Helm, Tool::Helm3] {
        let finished = template_from_file(helm, json!({})).await;
        assert_eq!(finished.stderr, "");
        finished.success();
    }
}

#[tokio::test]
async fn the_usual_values_make_objects_that_the_apiserver_takes() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "Exists"}]});
    let values = json!({
        "image": {"digest": digest, "pullPolicy": "Always"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
        "podAnnotations": {"note": "{{ text }}: only"},
        "podLabels": {"tier": "system", "app.kubernetes.io/name": "breaks-the-selector"},
        "commonLabels": {"team": "platform"},
        "serviceAccount": {"annotations": {"role": "none"}},
        "podSecurityContext": {"fsGroup": 7},
        "securityContext": {"runAsUser": 1_000_650_000, "readOnlyRootFilesystem": false},
        "extraArgs": ["--log-format=json"],
        "extraEnv": [{"name": "A", "value": "b"}],
        "monitoring": {"dashboard": true},
    });
    let test = Fixture::new().await;
    for helm in [Tool::Helm, Tool::Helm3] {
        let text = template_from_file(helm, values.clone()).await.success();
        let objects = sorted(documents(&text));
        for object in &objects {
            assert_eq!(object["metadata"]["labels"]["team"], "platform", "{object}");
        }
        assert_eq!(
            of_kind(&objects, "ServiceAccount")["metadata"]["annotations"],
            values["serviceAccount"]["annotations"]
        );

        let in_test = json!({"metadata": {"namespace": test.namespace}});
        let deployment = with(of_kind(&objects, "Deployment").clone(), in_test);
        let stored = store(&test, "deployments", &deployment).await;
        let pod = &stored["spec"]["template"];
        let labels = json!({"app.kubernetes.io/name": "kube-hush-webhook", "team": "platform", "tier": "system"});
        assert_eq!(pod["metadata"]["labels"], labels);
        assert_eq!(pod["metadata"]["annotations"], values["podAnnotations"]);
        assert_eq!(pod["spec"]["securityContext"], values["podSecurityContext"]);
        for field in [
            "affinity",
            "topologySpreadConstraints",
            "tolerations",
            "imagePullSecrets",
        ] {
            assert_eq!(pod["spec"][field], values[field]);
        }

        let webhook = &pod["spec"]["containers"][0];
        let image = format!("r@{digest}");
        let injected = json!({"name": "KUBE_HUSH_IMAGE", "value": image});
        assert_eq!(webhook["image"], image);
        assert_eq!(webhook["imagePullPolicy"], "Always");
        assert_eq!(webhook["env"], json!([injected, values["extraEnv"][0]]));
        assert_eq!(webhook["args"], json!(["webhook", "--log-format=json"]));
        let context = &webhook["securityContext"];
        assert_eq!(context["runAsUser"], 1_000_650_000);
        assert_eq!(context["readOnlyRootFilesystem"], false);
        assert_eq!(context["runAsNonRoot"], true);
    }
    let both = json!({"image": {"tag": "7", "digest": digest}});
    let pod = pod_template(template_from_file(Tool::Helm, both).await);
    assert_eq!(
        pod["spec"]["containers"][0]["image"],
        format!("r:7@{digest}")
    );
}

#[tokio::test]
async fn a_missing_image_or_a_mistyped_value_is_named() {
    for (value, expected) in [
        ("image.repository=", "set image.repository"),
        ("image.repository=r:1", "/image/repository"),
        ("image.digest=abc", "/image/digest"),
        ("image.pullPolicy=always", "'Always'"),
        ("replica=1", "'replica'"),
        ("affinity.nodeAfinity.a=b", "'nodeAffinity'"),
        ("resources.limit.cpu=1", "'limit'"),
        ("resources.limits.memory=1GB", "/resources/limits/memory"),
        ("resources.limits.memroy=1Gi", "'memroy'"),
        ("podSecurityContext.runAsUsr=1", "'runAsUsr'"),
        ("securityContext.runAsUsr=1", "'runAsUsr'"),
        ("sidecar.max-age=1.2.3s", "/sidecar/max-age"),
        (
            &format!(
                "image.tag=1@sha256:{0},image.digest=sha256:{0}",
                "a".repeat(64)
            ),
            "has a digest already",
        ),
        ("tolerations[0].efect=NoSchedule", "'effect'"),
        ("podAnnotations.a=true", "want string"),
        ("sidecar.preset=quite", "must be 'quiet'"),
        ("sidecar.presets=quiet", "'presets'"),
        ("sidecar.max-age=90", "/sidecar/max-age"),
        ("sidecar.max-age=0s", "/sidecar/max-age"),
        ("sidecar.max-stale=90", "/sidecar/max-stale"),
        ("sidecar.max-memory=32", "/sidecar/max-memory"),
        ("sidecar.coalesce=secrets", "/sidecar/coalesce"),
    ] {
        let finished = template("a", &format!("image.repository=r,{value}")).await;
        assert!(
            !finished.status.success() && finished.stderr.contains(expected),
            "{value}: {finished:?}"
        );
    }
}

#[tokio::test]
async fn the_webhook_takes_each_form_of_a_sidecar_value() {
    let sidecar = json!({
        "mode": "observe",
        "calm": true,
        "cache-reads": "false",
        "max-age": "1h30m",
        "max-stale": 0,
        "max-memory": 33_554_432,
        "exclude": ["secrets", "deployments.apps"],
        "coalesce": "configmaps=5s,pods=500ms",
        "cpu-request": 0.05,
        "memory-limit": "256Mi",
        "admin-listen": "[::]:9555",
        "image": "registry.example:5000/hush:1",
    });
    let pod = pod_template(template_from_file(Tool::Helm, json!({"sidecar": sidecar})).await);
    let arguments = &list(&pod["spec"]["containers"][0]["args"])[1..];
    let flags = Vec::from_iter(arguments.iter().map(|it| it.as_str().unwrap()));
    // `inject` and `webhook` share these flags.
    let injected = inject(&unlabelled_pod().to_string(), &flags)
        .await
        .success();
    for flag in [
        "--max-memory=33554432",
        "--exclude=secrets,deployments.apps",
    ] {
        assert!(injected.contains(flag), "{injected}");
    }
}

/// The words of `text` that follow `prefix`, of lower-case letters and dashes.
fn names_after(prefix: &str, text: &str) -> Vec<String> {
    let is_end = |c: char| !c.is_ascii_lowercase() && c != '-';
    let rests = text.split(prefix).skip(1);
    rests
        .map(|rest| rest.split(is_end).next().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn its_schema_has_the_annotations_and_the_choices_that_the_program_has() {
    let schema: Value =
        serde_json::from_str(&shipped("manifests/chart/values.schema.json")).unwrap();
    let properties = &schema["properties"]["sidecar"]["properties"];
    let help = Process::run(kube_hush().args(["proxy", "--help"])).await;
    let mut names = BTreeSet::from_iter(properties.as_object().unwrap().keys().cloned());
    names.extend(names_after(" --", &help.success()));

    let nonsense = Value::from_iter(properties.as_object().unwrap().keys().map(|it| (it, "?")));
    let refused = template_from_file(Tool::Helm, json!({"sidecar": nonsense})).await;
    for name in names {
        let error = inject("", &[&format!("--set={name}=?")]).await.stderr;
        let is_annotation = !error.contains("unknown annotation");
        let is_free_text = properties[&name] == json!({"type": "string"});
        assert_eq!(
            is_free_text || refused.stderr.contains(&format!("'/sidecar/{name}'")),
            is_annotation,
            "values.schema.json must have sidecar.{name} if, and only if, it is an annotation"
        );
        if let Some((_, rest)) = error.split_once("[possible values: ") {
            let choices = Vec::from_iter(rest.split(']').next().unwrap().split(", "));
            assert_eq!(properties[&name]["enum"], json!(choices), "{name}");
        }
    }
}

#[tokio::test]
async fn it_upgrades_after_aks_has_added_to_its_selectors() {
    // The registration is for the whole cluster.
    let test = Fixture::on(ControlPlane::with_flags(&[]).await).await;
    let kubeconfig = test.kubeconfig().write(test.dir.path().join("kubeconfig"));
    let upgrade = async || {
        let mut helm = Tool::Helm.command().await;
        helm.env("KUBECONFIG", &kubeconfig)
            .env("HOME", test.dir.path());
        helm.args([
            "upgrade",
            "--install",
            "--set=image.repository=r",
            "kube-hush",
        ]);
        Process::run(helm.arg(in_repository("manifests/chart")))
            .await
            .success();
    };
    upgrade().await;
    let path = format!("{CONFIGURATIONS}/kube-hush");
    let mut registration = test.admin.get(&path).await;
    assert_eq!(
        registration["metadata"]["annotations"]["admissions.enforcer/disabled"],
        "true"
    );

    // What AKS has done to a release from before that annotation.
    for webhook in registration["webhooks"].as_array_mut().unwrap() {
        let mut expressions = list(&webhook["namespaceSelector"]["matchExpressions"]).to_vec();
        for (key, value) in [
            ("control-plane", "true"),
            ("kubernetes.azure.com/managedby", "aks"),
        ] {
            expressions.push(json!({"key": key, "operator": "NotIn", "values": [value]}));
        }
        webhook["namespaceSelector"]["matchExpressions"] = expressions.into();
    }
    let edit = Call::put(&path, &registration).query("fieldManager=admissionsenforcer");
    let edited = test.admin.send(&edit).await.ok();
    upgrade().await;
    assert_eq!(test.admin.get(&path).await["webhooks"], edited["webhooks"]);
}
