"""The objects that a Site should have. Each takes its name."""

from typing import Any

import kopf

LABEL = "kube-hush.example/site"

Manifest = dict[str, Any]


def config_map(site: kopf.Body) -> Manifest:
    return _child(site, "v1", "ConfigMap", data={"index.html": site.spec["content"]})


def service(site: kopf.Body) -> Manifest:
    port = {"name": "http", "port": 80, "targetPort": site.spec["port"]}
    return _child(site, "v1", "Service", spec={"selector": _labels(site), "ports": [port]})


def deployment(site: kopf.Body) -> Manifest:
    spec = {
        "replicas": site.spec["replicas"],
        "selector": {"matchLabels": _labels(site)},
        "template": {
            "metadata": {"labels": _labels(site)},
            "spec": {"containers": [{"name": "server", "image": "example.invalid/site:1"}]},
        },
    }
    return _child(site, "apps/v1", "Deployment", spec=spec)


def _child(site: kopf.Body, api_version: str, kind: str, **fields: Manifest) -> Manifest:
    metadata = {"name": site.meta.name, "labels": _labels(site)}
    child = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
    kopf.append_owner_reference(child, owner=site)
    return child


def _labels(site: kopf.Body) -> Manifest:
    return {LABEL: site.meta.name}
