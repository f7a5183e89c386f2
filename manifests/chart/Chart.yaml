apiVersion: v2
name: kube-hush
description: An admission webhook that adds the kube-hush sidecar to the pods that ask for it
version: 0.2.0
appVersion: 0.2.0
# For native sidecars. Managed clusters' versions have a suffix, which needs the -0.
kubeVersion: ">=1.29.0-0"
