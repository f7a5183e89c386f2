//! The Grafana dashboard, against a real Prometheus.

use serde_json::{Value, json};
use testbed::*;

fn dashboard() -> Value {
    serde_json::from_str(include_str!("../../../grafana/kube-hush.json")).unwrap()
}

fn panels() -> Vec<Value> {
    let mut panels = dashboard()["panels"].as_array().unwrap().clone();
    panels.retain(|panel| panel["type"] != "row");
    panels
}

fn queries(panel: &Value) -> impl Iterator<Item = &str> {
    let targets = panel["targets"].as_array().unwrap();
    assert!(!targets.is_empty());
    targets
        .iter()
        .map(|target| target["expr"].as_str().unwrap())
}

struct Prometheus {
    client: Client,
    process: Process,
    _port: Port,
}

impl Prometheus {
    async fn scraping(t: &Fixture, instances: &[String]) -> Self {
        let config = json!({"scrape_configs": [{
            "job_name": "kube-hush",
            "scrape_interval": "500ms",
            "static_configs": [{"targets": instances}],
        }]});
        let port = Port::reserve();
        let mut command = Tool::Prometheus.command().await;
        command
            .current_dir(t.dir.path())
            .arg("--config.file")
            .arg(t.write("prometheus.yaml", config.to_string()))
            .args([
                "--storage.tsdb.path=data",
                &format!("--web.listen-address={}", port.address()),
            ]);
        let process = Process::spawn(&mut command);
        process
            .wait_for_output("ready to receive web requests")
            .await;
        let client = Client::new(&format!("http://{}", port.address()), "");
        Self {
            client,
            process,
            _port: port,
        }
    }

    /// The finite values of a panel's query, with its variables filled in as Grafana would.
    async fn values(&self, query: &str, instance: &str) -> Vec<f64> {
        self.process.assert_running();
        let query = query
            .replace("$__rate_interval", "5m")
            .replace("$__range", "1h")
            .replace("$job", "kube-hush")
            .replace("$instance", instance)
            .replace("$price", "0.50");
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", &query)
            .finish();
        let reply = self.client.get(&format!("/api/v1/query?{form}")).await;
        let series = reply["data"]["result"].as_array().unwrap().iter();
        let values =
            series.map(|series| series["value"][1].as_str().unwrap().parse::<f64>().unwrap());
        values.filter(|value| value.is_finite()).collect()
    }
}

#[test]
fn every_panel_is_described_has_a_unit_and_follows_the_variables() {
    let dashboard = dashboard();
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter();
    let names: Vec<_> = variables.map(|variable| &variable["name"]).collect();
    assert_eq!(names, ["datasource", "job", "instance", "price"]);
    for panel in panels() {
        let title = &panel["title"];
        for text in [
            &panel["description"],
            &panel["fieldConfig"]["defaults"]["unit"],
        ] {
            assert!(
                text.as_str().is_some_and(|text| !text.is_empty()),
                "{title}"
            );
        }
        assert_eq!(panel["datasource"]["uid"], "${datasource}", "{title}");
        for query in queries(&panel) {
            let count = |text| query.matches(text).count();
            assert_eq!(count("rate("), count("[$__rate_interval]"), "{query}");
            let selectors = count("kube_hush_") + count("process_");
            assert_eq!(
                count(r#"job=~"$job", instance=~"$instance""#),
                selectors,
                "{query}"
            );
        }
    }
}

#[tokio::test]
async fn every_query_returns_data_and_the_top_row_shows_savings() {
    let t = Fixture::new().await;
    let proxies = [t.proxy(&[]).await, t.proxy(&[]).await];
    let instances = proxies
        .each_ref()
        .map(|proxy| proxy.admin_url.replace("http://", ""));
    let prometheus = Prometheus::scraping(&t, &instances).await;
    let ([proxy, _], [busy, idle]) = (&proxies, &instances);
    let mut tick = 0;
    let mut work = async || {
        tick += 1;
        proxy
            .send(&t.apply_config_map("moving", &tick.to_string()))
            .await
            .ok();
        for _ in 0..3 {
            proxy.until_local(&t.apply_config_map("still", "1")).await;
        }
    };
    // A rate needs two samples, and the savings must outweigh the start-up.
    let is_ready = "count_over_time(kube_hush_build_info[5m]) > 2
        and on () sum(increase(kube_hush_saved_requests_total[5m])) > 60";
    eventually("Prometheus to see some traffic", async || {
        work().await;
        prometheus.values(is_ready, "").await.len() == 2
    })
    .await;

    let mut top_row = Vec::new();
    for panel in panels() {
        for query in queries(&panel) {
            // Elsewhere there are no process metrics.
            if cfg!(target_os = "linux") || !query.contains("process_") {
                assert!(!prometheus.values(query, busy).await.is_empty(), "{query}");
            }
            if panel["gridPos"]["y"] == 0 {
                assert_eq!(prometheus.values(query, idle).await, [0.0], "{query}");
                top_row.push(prometheus.values(query, busy).await[0]);
            }
        }
    }
    let [share, requests, bytes, dollars] = top_row[..] else {
        panic!("the top row has {} figures", top_row.len());
    };
    assert!(
        (0.5..1.0).contains(&share),
        "three writes in four are no-ops: {share}"
    );
    assert!(
        requests > 0.0 && bytes > requests && dollars > 0.0,
        "{top_row:?}"
    );
}
