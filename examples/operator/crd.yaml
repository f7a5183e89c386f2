apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Website, plural: websites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image, greeting]
              properties:
                image: {type: string}
                greeting: {type: string}
                replicas: {type: integer, minimum: 0, default: 1}
                host:
                  type: string
                  description: Publishes the site under this name, with an Ingress.
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                readyReplicas: {type: integer}
                syncedAt: {type: string}
