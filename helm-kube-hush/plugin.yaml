# Helm 4 runs post-renderers only as plugins. This one needs kube-hush on PATH.
apiVersion: v1
type: postrenderer/v1
name: kube-hush
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/post-render.sh
