//! A Prometheus server, and queries as Grafana would send them.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;
use testbed::*;

use super::{dashboard, items, text};

pub struct Prometheus {
    client: Client,
    process: Process,
    _port: Port,
}

impl Prometheus {
    /// Starts a server whose storage is `data` in `dir`.
    pub async fn start(dir: &Path, config: &Value) -> Self {
        std::fs::write(dir.join("prometheus.yaml"), config.to_string()).unwrap();
        let port = Port::reserve();
        let mut command = Tool::Prometheus.command().await;
        command.current_dir(dir).args([
            "--config.file=prometheus.yaml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={}", port.address()),
        ]);
        let process = Process::spawn(&mut command);
        process
            .wait_for_output("ready to receive web requests")
            .await;
        Self {
            client: Client::new(&format!("http://{}", port.address()), ""),
            process,
            _port: port,
        }
    }

    /// The `data` of the reply from `/api/v1/PATH`.
    pub async fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        self.process.assert_running();
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .finish();
        self.client.get(&format!("/api/v1/{path}?{form}")).await["data"].take()
    }

    /// The finite values of an instant query, at `time` or else now.
    ///
    /// A key is the values of those labels that a table has a column for, such as `ops/a/observe`.
    pub async fn rows(&self, query: &str, time: Option<u64>) -> BTreeMap<String, f64> {
        let time = time.map(|time| time.to_string()).unwrap_or_default();
        let data = self
            .get("query", &[("query", query), ("time", &time)])
            .await;
        let mut rows = BTreeMap::new();
        for series in items(&data["result"]) {
            let labels = ["namespace", "workload", "mode", "kind"]
                .map(|label| series["metric"][label].as_str());
            let key = Vec::from_iter(labels.into_iter().flatten()).join("/");
            let value: f64 = text(&series["value"][1]).parse().unwrap();
            if value.is_finite() {
                rows.insert(key, value);
            }
        }
        rows
    }
}

/// Fills in the variables of `query` as they are when the dashboard opens, with a step of `interval`.
pub fn interpolate(query: &str, range: &str, interval: &str) -> String {
    let mut query = query
        .replace("$__rate_interval", "4m")
        .replace("$__range", range)
        .replace("$__interval", interval)
        .replace("$job", "kube-hush");
    for variable in items(&dashboard()["templating"]["list"]) {
        let name = format!("${}", text(&variable["name"]));
        let all = variable["allValue"].as_str();
        if let Some(value) = all.or(variable["current"]["value"].as_str()) {
            query = query.replace(&name, value);
        }
    }
    query
}
