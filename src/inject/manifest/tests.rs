use encoding_rs::{UTF_16BE, UTF_16LE};
use serde_json::{Value, json};

use super::{
    file::{ManifestError, ManifestFile},
    *,
};
use crate::inject::pod::{Refusal, tests::injector};

const OPERATOR: &str = include_str!("../../../tests/cluster/inject/fixtures/operator.yaml");

fn run(input: &[u8], selectors: &[&str]) -> Result<RewrittenFile, ManifestError> {
    let selectors: Vec<_> = selectors.iter().map(|it| it.to_string()).collect();
    rewrite(input, Action::Inject(&injector(), &[]), &selectors)
}

fn changed(rewrite: &RewrittenFile) -> Vec<&str> {
    let workloads = rewrite.workloads.iter();
    let changed = workloads.filter(|it| matches!(it.outcome, Outcome::Changed(_)));
    changed.map(|it| it.name.as_str()).collect()
}

/// Checks the round trip, and returns the injected bytes.
fn inject(input: &[u8], expected: &[&str]) -> Vec<u8> {
    let once = run(input, &[]).unwrap();
    assert_eq!(changed(&once), expected);
    assert_eq!(run(&once.output, &[]).unwrap().output, once.output);
    let restored = rewrite(&once.output, Action::Uninject, &[]).unwrap().output;
    assert!(restored == input, "{}", String::from_utf8_lossy(&restored));
    once.output
}

fn meaning(bytes: &[u8]) -> Vec<Value> {
    let file = ManifestFile::decode(bytes).unwrap();
    let values = file.parse().unwrap().into_iter().map(|it| it.value);
    values.filter(|value| !value.is_null()).collect()
}

fn workload(version: &str, kind: &str, path: &[&str]) -> Value {
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": kind}});
    let pod = path.iter().fold(&mut object, |value, key| &mut value[key]);
    pod["spec"] = json!({"containers": [{"name": "operator"}]});
    object
}

#[test]
fn files_as_people_save_them_mean_the_same_and_come_back_byte_for_byte() {
    let both = ["operator", "sweeper"];
    let expected = meaning(&inject(OPERATOR.as_bytes(), &both));
    let utf16 = |order| encoding::encode(format!("\u{feff}{OPERATOR}"), order);
    let variants = [
        format!("\u{feff}{OPERATOR}"),
        OPERATOR.replace("---\napiVersion", "---\n\u{feff}apiVersion"),
        OPERATOR.replace('\n', "\r\n"),
        OPERATOR.replace('\n', "\r"),
        OPERATOR.replacen('\n', "\r\n", 20),
        OPERATOR.trim_end().to_owned(),
        format!("%YAML 1.1\n--- # first\n{OPERATOR}...\n---\n\n"),
    ];
    let variants = variants.map(String::into_bytes).into_iter();
    for variant in variants.chain([utf16(UTF_16BE), utf16(UTF_16LE)]) {
        assert_eq!(meaning(&inject(&variant, &both)), expected);
    }
}

#[test]
fn new_lines_end_as_the_file_s_do() {
    let injected =
        |text: &str| String::from_utf8(run(text.as_bytes(), &[]).unwrap().output).unwrap();
    assert_eq!(
        injected(&OPERATOR.replace('\n', "\r\n")),
        injected(OPERATOR).replace('\n', "\r\n")
    );
}

#[test]
fn every_kind_with_a_pod_is_found_in_lists_and_json_streams() {
    let template = ["spec", "template"];
    let objects = [
        workload("v1", "Pod", &[]),
        workload("v1", "PodTemplate", &["template"]),
        workload("v1", "ReplicationController", &template),
        workload("apps/v1", "Deployment", &template),
        workload("apps/v1", "StatefulSet", &template),
        workload("apps/v1", "DaemonSet", &template),
        workload("apps/v1", "ReplicaSet", &template),
        workload("batch/v1", "Job", &template),
        workload(
            "batch/v1",
            "CronJob",
            &["spec", "jobTemplate", "spec", "template"],
        ),
        workload("argoproj.io/v1alpha1", "Rollout", &template),
    ];
    let kinds: Vec<_> = objects
        .iter()
        .map(|it| it["kind"].as_str().unwrap())
        .collect();
    let list = json!({"kind": "List", "items": [{"kind": "List", "items": objects}]});
    let stream: String = objects.iter().map(|it| format!("{it:#}\n")).collect();
    for text in [list.to_string(), format!("{list:#}\n"), stream] {
        let injected = inject(text.as_bytes(), &kinds);
        let as_json = serde_json::Deserializer::from_slice(&injected).into_iter::<Value>();
        assert_eq!(
            as_json.map(Result::unwrap).collect::<Vec<_>>(),
            meaning(&injected)
        );
    }
    let item = json!({"metadata": {"name": "bare"}, "spec": objects[0]["spec"]});
    inject(
        json!({"kind": "PodList", "items": [item]})
            .to_string()
            .as_bytes(),
        &["bare"],
    );
}

#[test]
fn a_file_without_workloads_passes_through() {
    let lookalike = "apiVersion: example.com/v1\nkind: Job\nspec:  {containers: [{name: a}]}\n";
    for text in ["", "# nothing", "---\n---\n", lookalike] {
        let rewrite = run(text.as_bytes(), &[]).unwrap();
        assert_eq!(
            (&rewrite.output[..], rewrite.workloads.len()),
            (text.as_bytes(), 0)
        );
    }
}

#[test]
fn workloads_are_picked_by_name() {
    let rewrite = run(
        OPERATOR.as_bytes(),
        &["cronjob.batch/sweeper", "Job/operator"],
    )
    .unwrap();
    assert_eq!(changed(&rewrite), ["sweeper"]);
    assert_eq!(rewrite.unmatched, ["Job/operator"]);
    let before_sweeper = OPERATOR.split("kind: CronJob").next().unwrap();
    assert!(rewrite.output.starts_with(before_sweeper.as_bytes()));
}

#[test]
fn a_workload_is_refused_for_what_stands_around_its_pod() {
    let no_token = "kind: ServiceAccount\nautomountServiceAccountToken: false";
    let misplaced = "  annotations: {kube-hush/wiring: env}\n  labels: &labels";
    for (text, cause) in [
        (
            OPERATOR.replace("kind: ServiceAccount", no_token),
            "no service-account token",
        ),
        (
            OPERATOR.replace("  labels: &labels", misplaced),
            "move it to the pod template",
        ),
        (
            OPERATOR.replace("\n  template:", "\n  templte:"),
            "spec.containers",
        ),
    ] {
        let rewrite = run(text.as_bytes(), &["operator"]).unwrap();
        assert_eq!(rewrite.output, text.as_bytes());
        let outcome = &rewrite.workloads[0].outcome;
        assert!(
            matches!(outcome, Outcome::Refused(it) if it.to_string().contains(cause)),
            "{cause}"
        );
    }
}

#[test]
fn helm_hooks_and_pods_that_opt_out_are_injected_only_by_name() {
    let hook = OPERATOR.replace(
        "  name: sweeper\nspec",
        "  name: sweeper\n  annotations: {helm.sh/hook: test}\nspec",
    );
    let both = hook.replace(
        "      annotations:\n",
        "      annotations: {kube-hush/inject: disabled}\n",
    );
    assert_eq!(changed(&run(hook.as_bytes(), &[]).unwrap()), ["operator"]);
    assert_eq!(run(both.as_bytes(), &[]).unwrap().output, both.as_bytes());
    let names = ["operator", "sweeper"];
    assert_eq!(changed(&run(both.as_bytes(), &names).unwrap()), names);
}

#[test]
fn uninject_turns_off_the_label_by_which_the_webhook_injects() {
    let labelled = |value| {
        OPERATOR.replace(
            "labels: *labels\n",
            &format!("labels: {{kube-hush/inject: {value}}}\n"),
        )
    };
    let uninject = |text: &str| rewrite(text.as_bytes(), Action::Uninject, &[]).unwrap();
    assert_eq!(
        meaning(&uninject(&labelled("enabled")).output),
        meaning(labelled("disabled").as_bytes())
    );

    let selected = OPERATOR.replace("app: operator", "kube-hush/inject: enabled");
    let outcome = &uninject(&selected).workloads[0].outcome;
    assert!(matches!(
        outcome,
        Outcome::Refused(Refusal::LabelInSelector)
    ));
}

#[test]
fn a_broken_file_gets_its_line() {
    for (text, line) in [
        (&b"a: 1\n---\nb: 1\nc:\n\t- d\n"[..], 5),
        (b"a: \xc3\xa9\r\n---\r\nb: *none\r\n", 3),
        (b"a: 1\nb: \xff\n", 2),
        // A replacement character of the file's own is not the bad byte.
        (b"a: \xef\xbf\xbd\nb: \xff\n", 2),
        // UTF-16 with half of a surrogate pair, and with half of a code unit.
        (b"\xff\xfe#\0\n\0#\0\0\xd8\n\0", 2),
        (b"\xfe\xff\0#\0\n\0#\0", 2),
        (b"a: 1\n---\n\njust words\n", 4),
        (b"a: 1\nb: {{ .Values.b }}\n", 2),
        (b"{\"a\": 1}\n{\n\"b\": \"x\" \"c\"\n}\n", 3),
    ] {
        let broken = run(text, &[]).err().unwrap();
        assert_eq!(broken.line, line, "{broken:?}");
        assert!(!broken.message.is_empty());
    }
}
