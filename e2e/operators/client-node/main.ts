// Manages Sites with the informers of @kubernetes/client-node.

import * as k8s from "@kubernetes/client-node";

import { loadConfig } from "./config.ts";
import { GROUP, LABEL, type Site, configMap, deployment, service } from "./site.ts";

const RESTART_MILLISECONDS = 2000;

const namespace = process.env.WATCH_NAMESPACE ?? "default";
const resyncSeconds = Number(process.env.RESYNC_SECONDS ?? "30");
const config = loadConfig();
const core = config.makeApiClient(k8s.CoreV1Api);
const apps = config.makeApiClient(k8s.AppsV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);
const objects = k8s.KubernetesObjectApi.makeApiClient(config);
const siteResource = { group: GROUP, version: "v1", plural: "sites", namespace };

const waiting = new Set<string>();
let queue = Promise.resolve();

/** Works on one name at a time, and once for all the events that came while it waited. */
function enqueue(object: k8s.KubernetesObject): void {
  const name = object.metadata?.name;
  if (name === undefined || waiting.has(name)) {
    return;
  }
  waiting.add(name);
  queue = queue.then(async () => {
    waiting.delete(name);
    // The next resync tries again.
    await reconcile(name).catch((error) => console.error(`cannot reconcile ${name}: ${error}`));
  });
}

async function reconcile(name: string): Promise<void> {
  const site = sites.get(name, namespace);
  if (site === undefined) {
    return;
  }
  await apply(configMap(site));
  await apply(service(site));
  const readyReplicas = (await apply(deployment(site))).status?.readyReplicas ?? 0;
  const status = { observedGeneration: site.metadata.generation, readyReplicas };
  await custom.patchNamespacedCustomObjectStatus(
    { ...siteResource, name, body: { status } },
    k8s.setHeaderOptions("Content-Type", k8s.PatchStrategy.MergePatch),
  );
  console.log("reconciled", name);
}

function apply<T extends k8s.KubernetesObject>(object: T): Promise<T> {
  const strategy = k8s.PatchStrategy.ServerSideApply;
  return objects.patch(object, undefined, undefined, "site-operator", true, strategy);
}

function inform<T extends k8s.KubernetesObject>(
  api: string,
  plural: string,
  list: k8s.ListPromise<T>,
  labelSelector?: string,
): k8s.ObjectCache<T> {
  const path = `${api}/namespaces/${namespace}/${plural}`;
  const informer = k8s.makeInformer(config, path, list, labelSelector);
  informer.on("change", enqueue);
  // An error stops an informer. Started again, it resumes from its last version.
  informer.on("error", (error) => {
    console.error(`cannot watch ${plural}: ${error}`);
    setTimeout(() => void informer.start(), RESTART_MILLISECONDS);
  });
  void informer.start();
  return informer;
}

const owned = { namespace, labelSelector: LABEL };
const sites = inform<Site>(`/apis/${GROUP}/v1`, "sites", () =>
  custom.listNamespacedCustomObject(siteResource),
);
inform("/api/v1", "configmaps", () => core.listNamespacedConfigMap(owned), LABEL);
inform("/api/v1", "services", () => core.listNamespacedService(owned), LABEL);
inform("/apis/apps/v1", "deployments", () => apps.listNamespacedDeployment(owned), LABEL);
setInterval(() => sites.list().forEach(enqueue), resyncSeconds * 1000);
