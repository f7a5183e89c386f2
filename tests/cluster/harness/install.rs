use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use testbed::install::Installer;
use testbed::server::{Outcome, listen, respond};
use testbed::{Process, scratch_dir};

/// Serves an envtest release of 1.99.1 for every platform. `tamper` alters it after the checksum.
async fn serve_release(tamper: bool) -> String {
    let dir = scratch_dir();
    let pack = "mkdir -p controller-tools/envtest && echo whole > controller-tools/envtest/etcd \
        && tar -czf gz controller-tools && { sha512sum gz || shasum -a 512 gz; } > sha512";
    Process::run(Command::new("sh").args(["-c", pack]).current_dir(&dir))
        .await
        .success();
    let read = |name| (name, fs::read(dir.path().join(name)).unwrap());
    let mut files = HashMap::from(["gz", "sha512"].map(read));
    if tamper {
        files.get_mut("gz").unwrap().push(0);
    }
    let files = Arc::new(files);
    let listener = listen("127.0.0.1:0".parse().unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let files = files.clone();
            let service = service_fn(move |request| {
                let path = request.uri().path();
                let response = if path.starts_with("/envtest-v1.99.1/envtest-v1.99.1-") {
                    let file = &files[path.rsplit('.').next().unwrap()];
                    respond(200, "application/octet-stream", file.clone())
                } else {
                    respond(404, "text/plain", "Not Found")
                };
                std::future::ready(Outcome::Ok(response))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    });
    url
}

/// Installs as on a machine with no conda of any kind.
async fn install(cache: &Path, releases: &str, version: &'static str) -> Result<PathBuf, String> {
    let installer = Installer {
        cache: cache.into(),
        search_path: Vec::new(),
        envtest_releases: releases.into(),
        announce: false,
    };
    let result = tokio::task::spawn_blocking(move || installer.control_plane(version));
    result.await.unwrap().map_err(|error| format!("{error:#}"))
}

#[tokio::test]
async fn without_conda_the_nearest_envtest_release_is_downloaded() {
    let (cache, releases) = (scratch_dir(), serve_release(false).await);
    let bin = install(cache.path(), &releases, "1.99.3").await.unwrap();
    assert_eq!(fs::read_to_string(bin.join("etcd")).unwrap(), "whole\n");
}

#[tokio::test]
async fn a_half_finished_install_is_done_again_once_for_all_who_wait() {
    let (cache, releases) = (scratch_dir(), serve_release(false).await);
    let bin = cache.path().join("kubernetes-1.99.1/bin");
    fs::create_dir_all(&bin).unwrap();
    fs::write(bin.join("etcd"), "half").unwrap();
    let installs = (0..4).map(|_| async {
        let bin = install(cache.path(), &releases, "1.99.1").await.unwrap();
        assert_eq!(fs::read_to_string(bin.join("etcd")).unwrap(), "whole\n");
    });
    futures_util::future::join_all(installs).await;
    let unserved = format!("{releases}/gone");
    assert_eq!(install(cache.path(), &unserved, "1.99.1").await, Ok(bin));
}

#[tokio::test]
async fn a_damaged_download_is_refused() {
    let (cache, releases) = (scratch_dir(), serve_release(true).await);
    let message = install(cache.path(), &releases, "1.99.1")
        .await
        .unwrap_err();
    assert!(message.contains("does not match its checksum"), "{message}");
}

#[tokio::test]
async fn when_nothing_works_the_message_says_what_to_do() {
    let (cache, releases) = (scratch_dir(), serve_release(false).await);
    let message = install(cache.path(), &releases, "1.98.0")
        .await
        .unwrap_err();
    for hint in ["micromamba", "KUBEBUILDER_ASSETS", "no release of 1.98"] {
        assert!(message.contains(hint), "{message}");
    }
}
