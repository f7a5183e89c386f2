# The admission webhook. It adds the sidecar to the pods that are labelled
# kube-hush/inject: enabled, or whose namespace is.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-hush
resources:
  - webhook/namespace.yaml
  - webhook/account.yaml
  - webhook/own-certificate.yaml
  - webhook/limits.yaml
  - webhook/deployment.yaml
  - webhook/configuration.yaml
configurations:
  - webhook/image-fields.yaml
# Put your image here, or in an overlay. The webhook runs it and injects it.
images:
  - name: kube-hush
    newName: kube-hush
    newTag: 0.2.0
