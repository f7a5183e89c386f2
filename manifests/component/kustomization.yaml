# Adds the sidecar to each Deployment of the kustomization that lists this component, unless that
# is labelled kube-hush/inject: disabled, and wires the Deployment's first container. It reads only
# the annotation kube-hush/mode, and checks for no conflicts.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # A merge finds a container by its name, so the first one borrows a known name meanwhile.
  - target: &chosen
      kind: Deployment
      labelSelector: kube-hush/inject notin (disabled, false), !kube-hush/not-chosen
    patch: |
      - {op: move, from: /spec/template/spec/containers/0/name, path: /spec/realName}
      - {op: add, path: /spec/template/spec/containers/0/name, value: kube-hush-operator}
  - target: *chosen
    path: sidecar.yaml
  # A patch cannot look at the pod. But whatever admits and starts the operator's container does the
  # same for one with the same user and resources.
  - target: *chosen
    patch: |
      - {op: remove, path: /spec/template/spec/containers/0/resources/kubeHushPlaceholder}
      - {op: remove, path: /spec/template/spec/containers/0/securityContext/kubeHushPlaceholder}
      - op: copy
        from: /spec/template/spec/containers/0/resources
        path: /spec/template/spec/initContainers/0/resources
      - op: copy
        from: /spec/template/spec/containers/0/securityContext
        path: /spec/template/spec/initContainers/0/securityContext
  - target: *chosen
    path: restrictions.yaml
  - target: *chosen
    patch: |
      - {op: move, from: /spec/realName, path: /spec/template/spec/containers/0/name}
