# ../by-hand/deployment.yaml explains each part.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        kube-hush/injected: '{"format":2}'
    spec:
      initContainers:
        - name: kube-hush
          image: kube-hush:0.1.0
          restartPolicy: Always
          args:
            - proxy
            - --listen=127.0.0.1:6444
            - --admin-listen=[::]:9444
            - --state-dir=/var/lib/kube-hush
            - --publish-dir=/var/run/kube-hush
          ports:
            - {name: hush-metrics, containerPort: 9444}
          startupProbe:
            httpGet: {path: /readyz, port: hush-metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /livez, port: hush-metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
            terminationGracePeriodSeconds: 1
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: kube-hush-state, mountPath: /var/lib/kube-hush}
            - {name: kube-hush-shared, mountPath: /var/run/kube-hush}
      containers:
        - name: kube-hush-operator
          env:
            - {name: KUBECONFIG, value: /var/run/kube-hush/kubeconfig}
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
          volumeMounts:
            - {name: kube-hush-shared, mountPath: /var/run/kube-hush, readOnly: true}
            - name: kube-hush-shared
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: kube-hush-state
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        - name: kube-hush-shared
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
