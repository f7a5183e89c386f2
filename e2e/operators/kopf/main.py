"""Manages Sites with kopf, and writes with the official client."""

import os
import threading
from typing import Any

import kopf
from kubernetes import client

import children

GROUP = "kube-hush.example"
NAMESPACE = os.environ.get("WATCH_NAMESPACE", "default")
RESYNC_SECONDS = float(os.environ.get("RESYNC_SECONDS", "30"))
APPLY: dict[str, Any] = {
    "field_manager": "site-operator",
    "force": True,
    "_content_type": "application/apply-patch+yaml",
}

# Handlers run in threads, and one with an older Site must not finish after one with a newer.
reconciling = threading.Lock()


@kopf.index(GROUP, "v1", "sites")
def sites(name: str | None, body: kopf.Body, **_: object) -> dict[str | None, kopf.Body]:
    return {name: body}


@kopf.on.create(GROUP, "v1", "sites", backoff=RESYNC_SECONDS)
@kopf.on.update(GROUP, "v1", "sites", backoff=RESYNC_SECONDS)
@kopf.timer(GROUP, "v1", "sites", interval=RESYNC_SECONDS, backoff=RESYNC_SECONDS)
def on_site(name: str | None, **arguments: object) -> None:
    reconcile(name, arguments)


@kopf.on.event("v1", "configmaps", labels={children.LABEL: kopf.PRESENT})
@kopf.on.event("v1", "services", labels={children.LABEL: kopf.PRESENT})
@kopf.on.event("apps", "v1", "deployments", labels={children.LABEL: kopf.PRESENT})
def on_child(name: str | None, **arguments: object) -> None:
    reconcile(name, arguments)


def reconcile(name: str | None, arguments: dict[str, Any]) -> None:
    """kopf passes each index to a handler as an argument of the same name."""
    with reconciling:
        for site in list(arguments["sites"].get(name, [])):
            write(site)


def write(site: kopf.Body) -> None:
    name = site["metadata"]["name"]
    with client.ApiClient() as api:
        core, apps = client.CoreV1Api(api), client.AppsV1Api(api)
        core.patch_namespaced_config_map(name, NAMESPACE, children.config_map(site), **APPLY)
        core.patch_namespaced_service(name, NAMESPACE, children.service(site), **APPLY)
        deployment = apps.patch_namespaced_deployment(
            name, NAMESPACE, children.deployment(site), **APPLY
        )
        status = {
            "observedGeneration": site["metadata"]["generation"],
            "readyReplicas": (deployment.status and deployment.status.ready_replicas) or 0,
        }
        client.CustomObjectsApi(api).patch_namespaced_custom_object_status(
            GROUP, "v1", NAMESPACE, "sites", name, {"status": status}
        )
    print("reconciled", name, flush=True)


if __name__ == "__main__":
    kopf.configure()
    kopf.run(namespaces=[NAMESPACE], standalone=True)
