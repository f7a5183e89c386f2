//! Runs an admitted pod in bubblewrap, with the arguments, variables, mounts and users of its spec.
//!
//! Containers share the machine's network, so pods take reserved ports. Under root each container
//! really has its own uid; otherwise a user namespace only makes it look so.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::support::{IMAGE, list, shipped};
use super::volumes::Volumes;
use crate::testbed::{proxy::kube_hush_path, *};

pub struct Pod<'a> {
    running: HashMap<String, Process>,
    pub volumes: Volumes,
    test: &'a Fixture,
    object: Value,
}

struct Image {
    /// From where on the machine, to where in the container.
    files: (PathBuf, String),
    entrypoint: Vec<String>,
    path: String,
    user: u64,
}

impl<'a> Pod<'a> {
    /// Sets up the volumes and starts the sidecars, but no other container.
    pub async fn initialize(test: &'a Fixture, object: &Value) -> Self {
        let mut pod = Self {
            running: HashMap::new(),
            volumes: Volumes::set_up(test, object).await,
            test,
            object: object.clone(),
        };
        for sidecar in list(&object["spec"]["initContainers"]) {
            assert_eq!(
                sidecar["restartPolicy"], "Always",
                "only sidecars are supported"
            );
            pod.start(sidecar["name"].as_str().unwrap()).await;
        }
        pod
    }

    pub async fn run(test: &'a Fixture, object: &Value) -> Self {
        let mut pod = Self::initialize(test, object).await;
        for container in list(&object["spec"]["containers"]) {
            pod.start(container["name"].as_str().unwrap()).await;
        }
        pod
    }

    pub fn process(&self, container: &str) -> &Process {
        &self.running[container]
    }

    pub async fn refresh_volumes(&self) {
        self.volumes.refresh(self.test, &self.object).await;
    }

    /// As after a crash: the volumes stay, and nothing else does.
    pub async fn restart(&mut self, name: &str) {
        self.process(name).kill();
        eventually("the container to end", async || {
            !self.probe(name, "livenessProbe").await
        })
        .await;
        self.start(name).await;
    }

    pub async fn exec(&self, name: &str, words: &[&str]) -> Finished {
        Process::run(self.sandbox(self.container(name)).await.0.args(words)).await
    }

    /// For a plain HTTP probe.
    pub async fn probe(&self, name: &str, probe: &str) -> bool {
        let container = self.container(name);
        let get = &container[probe]["httpGet"];
        let port = list(&container["ports"])
            .iter()
            .find(|it| it["name"] == get["port"]);
        let client = Client::new(
            &format!("http://127.0.0.1:{}", port.unwrap()["containerPort"]),
            "",
        );
        let reply = client
            .try_send(&Call::get(get["path"].as_str().unwrap()))
            .await;
        reply.is_ok_and(|reply| reply.status == 200)
    }

    async fn start(&mut self, name: &str) {
        let container = self.container(name);
        let (mut command, image) = self.sandbox(container).await;
        assert!(
            container["command"].is_null(),
            "only entrypoints are supported"
        );
        let arguments = list(&container["args"])
            .iter()
            .map(|it| it.as_str().unwrap());
        let process = Process::spawn(command.args(image.entrypoint).args(arguments));
        eventually("the startup probe to pass", async || {
            process.assert_running();
            container["startupProbe"].is_null() || self.probe(name, "startupProbe").await
        })
        .await;
        self.running.insert(name.to_owned(), process);
    }

    fn container(&self, name: &str) -> &Value {
        let lists = ["initContainers", "containers"].map(|key| list(&self.object["spec"][key]));
        lists
            .into_iter()
            .flatten()
            .find(|it| it["name"] == name)
            .unwrap()
    }

    /// The command lacks only the program to run.
    async fn sandbox(&self, container: &Value) -> (Command, Image) {
        let image = pull(container["image"].as_str().unwrap()).await;
        let context = &container["securityContext"];
        let user = (context["runAsUser"].as_u64())
            .or(self.object["spec"]["securityContext"]["runAsUser"].as_u64())
            .unwrap_or(image.user);
        assert!(
            user != 0 || context["runAsNonRoot"] != true,
            "the container would run as root"
        );

        let mut command = Tool::Bubblewrap.command().await;
        command.env_clear().env("PATH", &image.path);
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        command.env(
            "KUBERNETES_SERVICE_PORT",
            self.test.plane.address().port().to_string(),
        );
        for variable in list(&container["env"]) {
            command.env(
                variable["name"].as_str().unwrap(),
                variable["value"].as_str().unwrap(),
            );
        }
        command.args([
            "--unshare-pid",
            "--die-with-parent",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
        ]);
        for libraries in ["/lib", "/lib64", "/usr/lib"] {
            bind(&mut command, "--ro-bind-try", libraries.into(), libraries);
        }
        bind(
            &mut command,
            "--ro-bind",
            image.files.0.clone(),
            &image.files.1,
        );
        for mount in list(&container["volumeMounts"]) {
            let how = if mount["readOnly"] == true {
                "--ro-bind"
            } else {
                "--bind"
            };
            let volume = self.volumes.path(mount["name"].as_str().unwrap());
            bind(
                &mut command,
                how,
                volume,
                mount["mountPath"].as_str().unwrap(),
            );
        }
        let is_root = self.test.dir.path().metadata().unwrap().uid() == 0;
        if is_root {
            bind(
                &mut command,
                "--ro-bind",
                "/usr/bin/setpriv".into(),
                "/setpriv",
            );
        }
        if context["readOnlyRootFilesystem"] == true {
            command.args(["--remount-ro", "/"]);
        }
        let user = user.to_string();
        command.args(["--chdir", "/"]);
        match is_root {
            true => command.args([
                "/setpriv",
                "--reuid",
                &user,
                "--regid",
                &user,
                "--clear-groups",
                "--inh-caps=-all",
            ]),
            false => command.args(["--unshare-user", "--uid", &user]),
        };
        (command, image)
    }
}

fn bind(command: &mut Command, how: &str, from: PathBuf, to: &str) {
    // Left to itself, bubblewrap makes the directories above a mount private.
    let parents: Vec<_> = std::path::Path::new(to).ancestors().skip(1).collect();
    for parent in parents.iter().rev().skip(1) {
        command.args(["--perms", "0755", "--dir"]).arg(parent);
    }
    command.arg(how).arg(from).arg(to);
}

async fn pull(image: &str) -> Image {
    if image == "python" {
        let python = Tool::Python.path().await;
        let prefix = python.ancestors().nth(2).unwrap();
        return Image {
            files: (prefix.to_owned(), "/opt/python".into()),
            entrypoint: vec!["python".into()],
            path: "/opt/python/bin".into(),
            user: 0,
        };
    }
    assert_eq!(image, IMAGE);
    let dockerfile = shipped("Dockerfile");
    let line = |start| {
        dockerfile
            .lines()
            .find_map(|line| line.strip_prefix(start))
            .expect(start)
    };
    let binary = line("COPY --from=build /src/target/release/kube-hush ");
    Image {
        files: (kube_hush_path(), binary.into()),
        entrypoint: serde_json::from_str(line("ENTRYPOINT ")).unwrap(),
        path: line("ENV PATH=").into(),
        user: line("USER ").split(':').next().unwrap().parse().unwrap(),
    }
}
