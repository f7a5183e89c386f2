"""Reconciles with the official client until a pass is free, then waits for drift and repairs it."""

import sys

from kubernetes import client, config, watch

config.load_kube_config()
namespace = sys.argv[1]
core, apps = client.CoreV1Api(), client.AppsV1Api()
desired = client.V1ConfigMap(metadata=client.V1ObjectMeta(name="a"), data={"key": "2"})
account = client.V1ServiceAccount(metadata=client.V1ObjectMeta(name="a"))
replace = [{"op": "replace", "path": "/spec/replicas", "value": 2}]


def refused(code, call, *args):
    try:
        call(*args)
    except client.ApiException as error:
        assert error.status == code, error
        return error.headers
    raise AssertionError(f"{call.__name__} succeeded")


def accepted(call, *args):
    call(*args)
    return call.__self__.api_client.last_response.getheaders()


def reconcile():
    """Returns whether every answer was the proxy's."""
    replies = [
        accepted(core.patch_namespaced_config_map, "a", namespace, desired),
        accepted(core.replace_namespaced_service_account, "a", namespace, account),
        refused(409, core.create_namespaced_config_map, namespace, desired),
        refused(404, core.delete_namespaced_config_map, "absent", namespace),
        accepted(apps.patch_namespaced_deployment, "a", namespace, replace),
        accepted(apps.patch_namespaced_deployment_scale, "a", namespace, {"spec": {"replicas": 2}}),
        accepted(apps.patch_namespaced_deployment_status, "a", namespace, {"status": {"replicas": 2}}),
    ]
    return all(headers.get("X-Kube-Hush") == "local" for headers in replies)


core.create_namespaced_service_account(namespace, account)
while not reconcile():
    pass
print("idle", flush=True)

for event in watch.Watch().stream(core.list_namespaced_config_map, namespace):
    if event["object"].data != desired.data:
        break
assert not reconcile()
