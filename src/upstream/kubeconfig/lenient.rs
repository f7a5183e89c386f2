//! Reading YAML into kube's types, where kube's own loader is too strict.
//!
//! | In the file | kube's loader | Here |
//! |---|---|---|
//! | A repeated key | Refuses it | The last value wins |
//! | An empty string | Takes it for a value, such as a path | The field is unset |
//! | Null for a name, a boolean, or in a list or a map | Refuses it | Unset, or an empty item |
//! | An entry without `name`, a context without `cluster` | Refuses it | The name is empty |
//! | An extension without content | Refuses it | Its content is null |
//! | An unknown `interactiveMode` | Refuses it | The field is unset |
//! | Files that differ in `kind` or `apiVersion` | Refuses to merge them | Neither is read |
//! | A value of the wrong type | Quotes the file's lines | Names only the field |

use std::collections::BTreeMap;

use kube::config::{Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::{
    error::KubeconfigError,
    yaml::{Node, to_json, to_json_strings},
};

/// The outline of one YAML document. The fields of its entries are kube's to define.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outline {
    current_context: Option<String>,
    contexts: Option<Vec<OutlineEntry>>,
    clusters: Option<Vec<OutlineEntry>>,
    users: Option<Vec<OutlineEntry>>,
}

/// An entry of any of the three lists.
#[derive(Deserialize)]
struct OutlineEntry {
    name: Option<String>,
    context: Option<Fields>,
    cluster: Option<Fields>,
    user: Option<Fields>,
}

/// The fields of a context, a cluster or a user.
type Fields = BTreeMap<String, Node>;

/// Reads each YAML document in `text`.
pub fn parse(text: &str) -> Result<Vec<Kubeconfig>, KubeconfigError> {
    // `yaml::spelling` needs the positions that the parser reports to be positions in `text`.
    let text = text.trim_start_matches('\u{feff}');
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // A token such as `12e3456` looks like a number that is too large.
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    };
    let outlines: Vec<Outline> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(syntax_error)?;
    outlines
        .into_iter()
        .map(|outline| to_kubeconfig(outline, text))
        .collect()
}

fn to_kubeconfig(outline: Outline, source: &str) -> Result<Kubeconfig, KubeconfigError> {
    let mut config = Kubeconfig {
        current_context: outline.current_context.filter(|name| !name.is_empty()),
        ..Kubeconfig::default()
    };
    for entry in outline.contexts.unwrap_or_default() {
        let required = Map::from_iter([("cluster".to_owned(), "".into())]);
        config.contexts.push(NamedContext {
            name: entry.name.unwrap_or_default(),
            context: Some(to_kube_type(required, entry.context, source)?),
            ..NamedContext::default()
        });
    }
    for entry in outline.clusters.unwrap_or_default() {
        config.clusters.push(NamedCluster {
            name: entry.name.unwrap_or_default(),
            cluster: Some(to_kube_type(Map::new(), entry.cluster, source)?),
            ..NamedCluster::default()
        });
    }
    for entry in outline.users.unwrap_or_default() {
        config.auth_infos.push(NamedAuthInfo {
            name: entry.name.unwrap_or_default(),
            auth_info: Some(to_kube_type(Map::new(), entry.user, source)?),
            ..NamedAuthInfo::default()
        });
    }
    Ok(config)
}

/// Makes a context, a cluster or a user from its `fields`, on top of `defaults`.
fn to_kube_type<T: DeserializeOwned + Default>(
    defaults: Map<String, Value>,
    fields: Option<Fields>,
    source: &str,
) -> Result<T, KubeconfigError> {
    let mut json = defaults;
    let mut converted = T::default();
    for (name, node) in fields.unwrap_or_default() {
        let Some(value) = to_kube_field(&name, &node, source) else {
            continue;
        };
        json.insert(name.clone(), value);
        // serde does not say which field it refuses, so it is given one more at a time.
        converted = T::deserialize(&json).map_err(|error| wrong_type(name, &node, &error))?;
    }
    Ok(converted)
}

/// A field's value as kube takes it. `None` if the field is unset.
fn to_kube_field(name: &str, node: &Node, source: &str) -> Option<Value> {
    let mut value = to_json_strings(node, source);
    if value == "" {
        return None;
    }
    match (name, &mut value) {
        ("insecure-skip-tls-verify" | "disable-compression", flag) => parse_bool(flag),
        // An exec plugin may be given an extension, whose numbers must then still be numbers.
        ("extensions", extensions) => *extensions = named_extensions(to_json(node, source)),
        ("exec", Value::Object(exec)) => adapt_exec(exec),
        ("auth-provider", Value::Object(provider)) => {
            provider.entry("name").or_insert("".into());
        }
        _ => {}
    }
    Some(value)
}

/// Turns a string such as `true` or `no` into a boolean. Any other value is left for kube to refuse.
fn parse_bool(value: &mut Value) {
    if let Some(text) = value.as_str()
        && let Ok(flag) = serde_saphyr::from_str(text)
    {
        *value = Value::Bool(flag);
    }
}

/// The extensions that have a name, each with null for its content if it has none.
fn named_extensions(extensions: Value) -> Value {
    let extensions = extensions.as_array().into_iter().flatten();
    extensions
        .filter(|entry| entry["name"].is_string())
        .map(|entry| serde_json::json!({"name": entry["name"], "extension": entry["extension"]}))
        .collect()
}

/// Brings a user's `exec` into the shape that kube takes.
fn adapt_exec(exec: &mut Map<String, Value>) {
    if let Some(flag) = exec.get_mut("provideClusterInfo") {
        parse_bool(flag);
    }
    let mode = exec.get("interactiveMode").and_then(Value::as_str);
    if !matches!(mode, Some("Never" | "IfAvailable" | "Always")) {
        exec.remove("interactiveMode");
    }
    if let Some(Value::Array(variables)) = exec.get_mut("env") {
        // Such an item was null in the file.
        variables.retain(|variable| variable != "");
        // kube wants every field of a variable to be a string, also a field that nothing reads.
        for variable in variables.iter_mut().filter_map(Value::as_object_mut) {
            variable.retain(|field, _value| field == "name" || field == "value");
        }
    }
}

fn syntax_error(error: serde_saphyr::Error) -> KubeconfigError {
    let message = error.to_string();
    KubeconfigError::Yaml(message.lines().next().unwrap_or_default().to_owned())
}

fn wrong_type(field: String, node: &Node, error: &serde_json::Error) -> KubeconfigError {
    // serde writes `invalid type: VALUE, expected TYPE`. Only the end is free of the file's content.
    let message = error.to_string();
    let expected = match message.rsplit_once(", expected ") {
        Some((_value, expected)) => expected,
        None => "another type",
    };
    KubeconfigError::WrongType {
        line: node.referenced.line(),
        column: node.referenced.column(),
        field,
        expected: expected.to_owned(),
    }
}
