# An operator's Deployment with the sidecar added by hand. The commented parts are the additions,
# and are exactly what `kube-hush inject` makes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
spec:
  selector:
    matchLabels:
      app: operator
  template:
    metadata:
      labels:
        app: operator
      annotations:
        # Lets `kube-hush inject` update the sidecar and `kube-hush uninject` remove it.
        kube-hush/injected: '{"format":3}'
    spec:
      serviceAccountName: operator
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Restarted always, and first but for other sidecars: it starts before the operator and stops after it.
        - name: kube-hush
          image: kube-hush:0.2.0
          restartPolicy: Always
          args:
            - proxy
            - --listen=127.0.0.1:6444
            - --admin-listen=[::]:9444
            - --state-dir=/var/lib/kube-hush
            - --publish-dir=/var/run/kube-hush
          ports:
            - {name: hush-metrics, containerPort: 9444}
          # Holds the operator back until the files that it reads exist. Some kubelets mishandle a
          # startupProbe here, and a service mesh would redirect an HTTP probe.
          lifecycle:
            postStart:
              exec:
                command: [/usr/local/bin/kube-hush, probe, --port=9444, --wait=2m]
          # Replaces a frozen sidecar, without waiting for it to stop.
          livenessProbe:
            exec:
              command: [/usr/local/bin/kube-hush, probe, --port=9444]
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 2
            terminationGracePeriodSeconds: 1
          # Puts the reason for a failed start in the pod's status.
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 128Mi}
          # Any user but root will do, so none is named. Name no seccomp profile if the pod doesn't.
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          # Kubernetes adds the real service-account mount here.
          volumeMounts:
            - {name: kube-hush-state, mountPath: /var/lib/kube-hush}
            - {name: kube-hush-shared, mountPath: /var/run/kube-hush}
      containers:
        - name: manager
          image: operator:1
          env:
            # For clients that read a kubeconfig.
            - {name: KUBECONFIG, value: /var/run/kube-hush/kubeconfig}
            # For clients that use only the in-cluster settings.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
            - {name: KUBERNETES_SERVICE_PORT_HTTPS, value: "6444"}
            - {name: KUBERNETES_PORT, value: "tcp://127.0.0.1:6444"}
            - {name: KUBERNETES_PORT_443_TCP, value: "tcp://127.0.0.1:6444"}
            - {name: KUBERNETES_PORT_443_TCP_ADDR, value: 127.0.0.1}
            - {name: KUBERNETES_PORT_443_TCP_PORT, value: "6444"}
          volumeMounts:
            # Goes with KUBECONFIG.
            - {name: kube-hush-shared, mountPath: /var/run/kube-hush, readOnly: true}
            # Goes with the other variables: the rotating token, and a ca.crt that also trusts the proxy.
            - name: kube-hush-shared
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        # The proxy's private keys, which have to outlast its restarts. Only it mounts them.
        - name: kube-hush-state
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        # What the operator may read.
        - name: kube-hush-shared
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
