# Of what it has copied from the operator, the sidecar keeps the user, the CPU and the memory.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: kube-hush
          resources:
            claims: null
            requests: {nvidia.com/gpu: null, amd.com/gpu: null, hugepages-2Mi: null, hugepages-1Gi: null}
            limits: {nvidia.com/gpu: null, amd.com/gpu: null, hugepages-2Mi: null, hugepages-1Gi: null}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {add: null, drop: [ALL]}
            privileged: null
            procMount: null
            appArmorProfile: null
            seccompProfile: {type: RuntimeDefault, localhostProfile: null}
