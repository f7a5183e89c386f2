// A Site, and the objects that it should have. Each takes its name.

import type { V1ConfigMap, V1Deployment, V1ObjectMeta, V1Service } from "@kubernetes/client-node";

export const GROUP = "kube-hush.example";
export const LABEL = `${GROUP}/site`;

export interface Site {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace: string; uid: string; generation: number };
  spec: { content: string; port: number; replicas: number };
}

export function configMap(site: Site): V1ConfigMap {
  const data = { "index.html": site.spec.content };
  return { apiVersion: "v1", kind: "ConfigMap", metadata: metadata(site), data };
}

export function service(site: Site): V1Service {
  const ports = [{ name: "http", port: 80, targetPort: site.spec.port }];
  const spec = { selector: labels(site), ports };
  return { apiVersion: "v1", kind: "Service", metadata: metadata(site), spec };
}

export function deployment(site: Site): V1Deployment {
  const spec = {
    replicas: site.spec.replicas,
    selector: { matchLabels: labels(site) },
    template: {
      metadata: { labels: labels(site) },
      spec: { containers: [{ name: "server", image: "example.invalid/site:1" }] },
    },
  };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: metadata(site), spec };
}

function metadata(site: Site): V1ObjectMeta {
  const { name, namespace, uid } = site.metadata;
  const owner = { apiVersion: site.apiVersion, kind: site.kind, name, uid, controller: true };
  return { name, namespace, labels: labels(site), ownerReferences: [owner] };
}

function labels(site: Site): Record<string, string> {
  return { [LABEL]: site.metadata.name };
}
