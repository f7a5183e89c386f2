//! Manifests that earlier releases injected can still be uninjected and upgraded.
//!
//! Each `fixtures/RELEASE/NAME.yaml` is what the binary of that commit printed for
//! `kube-hush inject -f fixtures/NAME.yaml --image kube-hush:0.1.0`. Never edit either file.

use super::support::*;

/// The release, the fixture's name, and the format of the records in it.
const INJECTED: [(&str, &str, u32); 5] = [
    ("a32c93e", "operator", 1),
    ("a32c93e", "custom", 1),
    ("f6433a4", "operator", 1),
    ("f6433a4", "custom", 1),
    // a32c93e refuses this one.
    ("f6433a4", "own-address", 2),
];

fn read_fixture(name: &str) -> String {
    shipped(&format!("tests/cluster/inject/fixtures/{name}.yaml"))
}

fn has_format(manifests: &str, format: u32) -> bool {
    manifests.contains(&format!(r#"kube-hush/injected: '{{"format":{format}"#))
}

#[tokio::test]
async fn uninject_gives_back_the_original_bytes() {
    for (release, name, format) in INJECTED {
        let injected = read_fixture(&format!("{release}/{name}"));
        assert!(has_format(&injected, format), "{release}/{name}");
        assert_eq!(
            uninject(&injected).await,
            read_fixture(name),
            "{release}/{name}"
        );
    }
}

#[tokio::test]
async fn inject_upgrades_them_to_what_it_makes_of_the_original() {
    let flags = ["--set=image=hush:2"];
    for (release, name, _) in INJECTED {
        let original = read_fixture(name);
        let injected = read_fixture(&format!("{release}/{name}"));
        let upgraded = inject(&injected, &flags).await.success();
        let afresh = inject(&original, &flags).await.success();
        assert_eq!(documents(&upgraded), documents(&afresh), "{release}/{name}");
        assert!(upgraded.contains("hush:2") && !upgraded.contains("kube-hush:0.1.0"));
        assert!(has_format(&upgraded, 3) && !has_format(&upgraded, 1));
        assert_eq!(uninject(&upgraded).await, original, "{release}/{name}");
    }
}
