//! A parsed scrape in Prometheus's text format.

use std::collections::BTreeMap;

#[derive(Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

pub struct Metrics {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Metrics {
    pub fn parse(text: String) -> Self {
        let lines = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let samples = lines
            .map(|line| parse_sample(line).unwrap_or_else(|| panic!("not a sample: {line}")))
            .collect();
        Self { text, samples }
    }

    pub fn series<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Sample> {
        self.samples
            .iter()
            .filter(move |sample| sample.name == name)
    }

    /// The sum over the series of `name` that have all of `labels`.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let has = |sample: &Sample, (label, value): &(&str, &str)| {
            sample.labels.get(*label).map_or("", String::as_str) == *value
        };
        let series = self
            .series(name)
            .filter(|sample| labels.iter().all(|pair| has(sample, pair)));
        series.map(|sample| sample.value).sum()
    }

    /// [`Metrics::sum`] as a whole number.
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> usize {
        self.sum(name, labels) as usize
    }

    pub fn saved(&self) -> usize {
        self.count("kube_hush_saved_requests_total", &[])
    }

    pub fn watches(&self, state: &str) -> usize {
        self.count("kube_hush_watches", &[("state", state)])
    }
}

fn parse_sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
    let mut labels = BTreeMap::new();
    while rest != "}" {
        let (label, quoted) = rest.split_once("=\"")?;
        let mut chars = quoted.chars();
        let mut text = String::new();
        loop {
            match chars.next()? {
                '"' => break,
                '\\' => text.push(chars.next().map(|c| if c == 'n' { '\n' } else { c })?),
                other => text.push(other),
            }
        }
        labels.insert(label.into(), text);
        rest = chars.as_str().trim_start_matches(',');
    }
    Some(Sample {
        name: name.into(),
        labels,
        value: value.parse().ok()?,
    })
}
