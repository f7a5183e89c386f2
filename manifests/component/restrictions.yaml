# Of what it has copied from the operator, the sidecar keeps the user and the profiles.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: kube-hush
          resources: {claims: null}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {add: null, drop: [ALL]}
            privileged: null
            procMount: null
