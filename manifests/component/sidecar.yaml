# ../by-hand/deployment.yaml explains each part.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        kube-hush/injected: '{"format":3}'
    spec:
      initContainers:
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
          lifecycle:
            postStart:
              exec:
                command: [/usr/local/bin/kube-hush, probe, --port=9444, --wait=2m]
          livenessProbe:
            exec:
              command: [/usr/local/bin/kube-hush, probe, --port=9444]
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 2
            terminationGracePeriodSeconds: 1
          terminationMessagePolicy: FallbackToLogsOnError
          # Empty, and so ignored, in a pod without the annotation.
          env:
            - name: KUBE_HUSH_MODE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['kube-hush/mode']
          volumeMounts:
            - {name: kube-hush-state, mountPath: /var/lib/kube-hush}
            - {name: kube-hush-shared, mountPath: /var/run/kube-hush}
      containers:
        - name: kube-hush-operator
          # The next patch takes these out again. It can copy only fields that exist.
          resources: {kubeHushPlaceholder: true}
          securityContext: {kubeHushPlaceholder: true}
          env:
            - {name: KUBECONFIG, value: /var/run/kube-hush/kubeconfig}
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
            - {name: KUBERNETES_SERVICE_PORT_HTTPS, value: "6444"}
            - {name: KUBERNETES_PORT, value: "tcp://127.0.0.1:6444"}
            - {name: KUBERNETES_PORT_443_TCP, value: "tcp://127.0.0.1:6444"}
            - {name: KUBERNETES_PORT_443_TCP_ADDR, value: 127.0.0.1}
            - {name: KUBERNETES_PORT_443_TCP_PORT, value: "6444"}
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
