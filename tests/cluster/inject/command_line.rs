//! `inject` and `uninject` as people run them.

use serde_json::json;
use testbed::*;

use super::support::*;

const OPERATOR: &str = include_str!("fixtures/operator.yaml");

fn annotated(name: &str, value: &str) -> String {
    let annotations = json!({format!("kube-hush/{name}"): value});
    with(
        labelled_pod(),
        json!({"metadata": {"annotations": annotations}}),
    )
    .to_string()
}

#[tokio::test]
async fn a_live_deployment_gets_the_sidecar_and_goes_back_to_its_old_template() {
    let test = Fixture::new().await;
    let run = async |args: &[&str], input: &str| {
        let mut kubectl = kubectl(&test).await;
        piped(kubectl.args(["-n", &test.namespace]).args(args), input)
            .await
            .success()
    };
    let get = async || run(&["get", "deployment,cronjob", "-o", "yaml"], "").await;
    let specs = |yaml: &str| -> Vec<_> {
        list(&documents(yaml)[0]["items"])
            .iter()
            .map(|it| it["spec"].clone())
            .collect()
    };
    run(&["apply", "-f", "-"], OPERATOR).await;
    let original = get().await;

    run(
        &["replace", "-f", "-"],
        &inject(&original, &[]).await.success(),
    )
    .await;
    let injected = get().await;
    assert!(has_sidecar(&specs(&injected)[0]["template"]));
    run(
        &["replace", "-f", "-"],
        &inject(&injected, &[]).await.success(),
    )
    .await;
    assert_eq!(
        specs(&get().await),
        specs(&injected),
        "injecting again must not start a rollout"
    );

    run(&["replace", "-f", "-"], &uninject(&get().await).await).await;
    assert_eq!(specs(&get().await), specs(&original));
    run(&["apply", "-f", "-"], OPERATOR).await;
    assert_eq!(specs(&get().await), specs(&original));
}

#[tokio::test]
async fn every_flag_of_the_proxy_and_every_documented_name_is_a_checked_annotation() {
    let help = Process::run(kube_hush().args(["proxy", "--help"]))
        .await
        .success();
    let flags = help
        .lines()
        .filter_map(|line| line.strip_prefix("      --"));
    let flags: Vec<_> = flags
        .filter_map(|line| line.split([' ', '[']).next())
        .collect();
    assert!(
        flags.contains(&"max-age") && flags.contains(&"log-level"),
        "{flags:?}"
    );
    for flag in &flags {
        let refused = inject(&annotated(flag, "?"), &[]).await;
        let names_it = [
            format!("'--{flag}"),
            format!("kube-hush/{flag} is"),
            "required".into(),
        ];
        assert!(!refused.status.success(), "{flag} takes anything");
        assert!(
            names_it.iter().any(|it| refused.stderr.contains(it)),
            "{flag}: {}",
            refused.stderr
        );
    }
    let page = shipped("docs/configuration.md");
    let rows = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `kube-hush/"));
    for name in rows.filter_map(|row| row.split('`').next()) {
        let message = inject(&annotated(name, "?"), &[]).await.stderr;
        assert!(
            message.contains("left as it was") && !message.contains("unknown"),
            "{name}: {message}"
        );
    }
}

#[tokio::test]
async fn an_annotation_wins_over_set_and_the_injector_s_variables_do_not_count() {
    let mut command = kube_hush();
    command
        .env("KUBE_HUSH_IMAGE", IMAGE)
        .env("KUBE_HUSH_MODE", "nonsense")
        .args([
            "inject",
            "-f-",
            "--set=max-age=1h",
            "--set=cache-reads=true",
        ]);
    let injected = piped(&mut command, &annotated("max-age", "2h"))
        .await
        .success();
    let pod = &documents(&injected)[0];
    let args = list(&pod["spec"]["initContainers"][0]["args"]);
    assert_eq!(args[5..], ["--max-age=2h", "--cache-reads=true"]);
}

#[tokio::test]
async fn a_refused_workload_stays_as_it_was_and_the_others_are_injected() {
    let input = OPERATOR.replace("serviceAccountName: operator", "hostNetwork: yes");
    let finished = inject(&input, &[]).await;
    assert_eq!(finished.status.code(), Some(1));
    let message = "<stdin>:10: Deployment/operator left as it was: the pod uses hostNetwork";
    assert!(finished.stderr.contains(message), "{}", finished.stderr);
    let (deployment, sweeper) = finished.stdout.split_once("kind: CronJob").unwrap();
    assert!(input.starts_with(deployment) && sweeper.contains(IMAGE));
}

#[tokio::test]
async fn files_and_directories_are_read_together() {
    let dir = scratch_dir();
    let (account, rest) = OPERATOR.split_once("---\n").unwrap();
    let account = format!("\u{feff}{account}automountServiceAccountToken: false");
    for (name, content) in [
        ("a.yml", &*account),
        ("b.yaml", rest),
        ("c.json", &labelled_pod().to_string()),
        ("d.md", "# no"),
    ] {
        std::fs::write(dir.path().join(name), content).unwrap();
    }
    let run = async |arguments: &str| {
        let mut command = kube_hush();
        command
            .current_dir(dir.path())
            .args(["inject", "--image", IMAGE]);
        Process::run(command.args(arguments.split(' '))).await
    };
    assert_eq!(
        run("b.yaml").await.success(),
        inject(rest, &[]).await.success()
    );
    for arguments in ["-f .", "a.yml b.yaml c.json"] {
        let all = run(arguments).await;
        assert!(
            all.stderr.contains("Deployment/operator left as it was"),
            "{all:?}"
        );
        let objects = documents(&all.stdout);
        assert!(
            has_sidecar(of_kind(&objects, "Pod"))
                && of_kind(&objects, "ServiceAccount").is_object()
        );
    }
    run(". --name sweeper").await.success();
}

#[tokio::test]
async fn it_runs_as_a_plugin_of_kubectl_and_completes_in_bash() {
    let (dir, program) = (scratch_dir(), proxy::kube_hush_path());
    std::os::unix::fs::symlink(&program, dir.path().join("kubectl-hush")).unwrap();
    let mut kubectl = Tool::Kubectl.command().await;
    let help = Process::run(
        kubectl
            .env("PATH", dir.path())
            .args(["hush", "check", "--help"]),
    )
    .await;
    assert!(help.success().contains("Usage: kubectl hush check"));

    let script = r#"eval "$("$0" completions bash)"; function=$(complete -p kube-hush | sed 's/.*-F //; s/ .*//')
        COMP_WORDS=(kube-hush estimate --sin) COMP_CWORD=2; "$function" kube-hush --sin estimate; echo "${COMPREPLY[@]}""#;
    let completed = Process::run(
        std::process::Command::new("bash")
            .args(["-c", script])
            .arg(program),
    )
    .await;
    assert_eq!(completed.success(), "--since\n");
}

#[tokio::test]
async fn bad_input_is_named() {
    let dir = scratch_dir();
    std::fs::write(
        dir.path().join("broken.yaml"),
        format!("{OPERATOR}\t- tab\n"),
    )
    .unwrap();
    let last_line = OPERATOR.lines().count() + 1;
    for (flags, cause) in [
        (
            &["-f", "broken.yaml"][..],
            format!("broken.yaml:{last_line}: "),
        ),
        (&["-f", "absent.yaml"], "cannot read absent.yaml".into()),
        (
            &["-f-", "--set=wirng=env"],
            "did you mean \"kube-hush/wiring\"".into(),
        ),
        (
            &["-f-", "--name=typo"],
            "no workload is named \"typo\"".into(),
        ),
    ] {
        let mut command = kube_hush();
        command
            .current_dir(dir.path())
            .args(["inject", "--image", IMAGE])
            .args(flags);
        let finished = Process::run(&mut command).await;
        assert_eq!((finished.status.code(), &*finished.stdout), (Some(1), ""));
        assert!(finished.stderr.contains(&cause), "{}", finished.stderr);
    }
}
