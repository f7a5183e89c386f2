//! The text and the page.

use std::process::Command;

use unicode_width::UnicodeWidthStr;

use super::*;

/// Twenty accounts with long names, each in a retry storm, beside 200 kubelets.
fn crowded() -> Vec<Value> {
    let mut log = Vec::new();
    for account in 0..20 {
        let name = format!("{}-{account}", "n".repeat(55));
        let user = json!({
            "username": format!("system:serviceaccount:{name}:{name}"),
            "extra": {"a/pod-name": [format!("{name}-0")]},
        });
        let uri = format!("{OBJECT}{}", "界".repeat(150));
        for number in 0..650 {
            let at = time(0).replace('Z', &format!(".{number:03}Z"));
            let id = format!("{account}-{number}");
            let fields = json!({"user": user, "auditID": id, "requestReceivedTimestamp": at});
            log.push(with(
                refused(422, "Invalid", event(0, "patch", &uri)),
                fields,
            ));
        }
    }
    let kubelet = |node: u64| {
        by(
            &format!("system:node:{node}"),
            event(4 * node, "get", "/api"),
        )
    };
    log.extend((0..200).map(kubelet));
    log
}

#[test]
fn a_crowded_cluster_fits_a_screen_of_any_width_and_its_commands_can_be_pasted() {
    let findings = findings(&crowded(), &options()).unwrap();
    let json = serde_json::to_value(&findings).unwrap();
    for width in [40, 60, 80, 100, 200] {
        let summary = findings.to_text(Layout::Summary, width);
        assert!(summary.lines().count() <= 50, "{summary}");
        let parts = [
            "This cluster logs",
            "Retry storm",
            "more floods",
            "ACCOUNT",
            "more accounts",
        ];
        assert!(
            parts.map(|part| summary.find(part).unwrap()).is_sorted(),
            "{summary}"
        );
        for line in summary
            .lines()
            .chain(findings.to_text(Layout::Detail, width).lines())
        {
            assert!(line.width() <= width, "{width}: {line}");
        }

        let mut script = String::from("echo ");
        for line in summary[summary.find("kube-hush try").unwrap()..].lines() {
            script += &format!("{line}\n");
            if !line.ends_with('\\') {
                break;
            }
        }
        let pasted = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(
            json["accounts"][0]["command"],
            str::from_utf8(&pasted.stdout).unwrap().trim()
        );
    }
}

#[test]
fn the_detail_has_the_split_and_the_evidence() {
    let kubelet = hundred(|second| by("system:node:a", event(second, "get", "/api")));
    let text = text(&[busy(), kubelet].concat(), Layout::Detail);
    for expected in [
        "system:serviceaccount:ops:mine (deployment/mine)",
        "no-op writes    99%",
        "Default flags save 98%",
        "patch /apis/apps/v1/namespaces/a/deployments/web\n      660 in the log, 65",
        "Audit id: patch-3-",
        "It is worth a sidecar.\n    kube-hush try deployment/mine -n ops",
        "it cannot have a sidecar.\n  It is not worth a sidecar.",
    ] {
        assert!(text.contains(expected), "{expected}\n{text}");
    }
}

#[test]
fn names_stay_text_and_no_content_is_shown() {
    let odd = "<script>&\"'$(x)\u{1b}[2J";
    let user = json!({"username": format!("system:serviceaccount:{odd}:a"), "extra": {"a/pod-name": ["`x`-0"]}});
    let uri = format!("{OBJECT}%1B%0A%3Cscript%3E?command=hidden-value");
    let request = |number: u64| {
        let at = time(number / 10);
        let fields = json!({
            "user": user, "requestURI": uri, "auditID": format!("{odd}{number}"), "cluster": odd,
            "requestReceivedTimestamp": at, "stageTimestamp": at,
        });
        with(refused(422, "Invalid", apply(0, object(7, 1, 1))), fields)
    };
    let findings = findings(&Vec::from_iter((0..6100).map(request)), &options()).unwrap();
    let json = serde_json::to_value(&findings).unwrap();
    assert!(json["floods"][0].is_object() && json["accounts"][0]["command"].is_null());

    let page = findings.to_html();
    assert!(page.contains("&#60;script&#62;&#38;") && !page.contains("<script"));
    let texts = [Layout::Summary, Layout::Detail].map(|layout| findings.to_text(layout, 100));
    for output in texts.into_iter().chain([page, json.to_string()]) {
        assert!(
            !output.contains(|it: char| it.is_control() && it != '\n'),
            "{output}"
        );
        assert!(!output.contains("hidden-value"));
    }
}

#[test]
fn the_page_of_one_user_says_nothing_of_what_the_cluster_could_save() {
    let log = [busy(), hundred(|at| by("quiet", event(at, "get", "/api")))].concat();
    let page = |users: Vec<String>| {
        let options = Options { users, ..options() };
        findings(&log, &options).unwrap().to_html()
    };
    assert!(page(Vec::new()).contains("Sidecars for 1 of 2 accounts"));
    assert!(!page(vec!["quiet".into()]).contains("No account"));
}
