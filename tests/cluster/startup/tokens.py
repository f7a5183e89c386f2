"""Loads its kubeconfig once, and reads an object before and after a file appears."""

import os
import sys
import time

from kubernetes import client, config

namespace, signal = sys.argv[1:]
config.load_kube_config()
api = client.CoreV1Api()
api.read_namespaced_config_map("a", namespace)
print("loaded", flush=True)
while not os.path.exists(signal):
    time.sleep(0.1)
print(api.read_namespaced_config_map("a", namespace).data["key"])
