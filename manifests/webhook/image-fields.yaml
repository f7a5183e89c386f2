# Lets `images` also rewrite KUBE_HUSH_IMAGE, so that the sidecar's image follows the webhook's.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
