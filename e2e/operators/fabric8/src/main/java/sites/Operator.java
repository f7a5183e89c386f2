package sites;

import io.fabric8.kubernetes.api.model.HasMetadata;
import io.fabric8.kubernetes.api.model.apps.Deployment;
import io.fabric8.kubernetes.api.model.apps.DeploymentStatus;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import io.fabric8.kubernetes.client.informers.SharedIndexInformer;
import io.fabric8.kubernetes.client.informers.cache.Cache;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** Manages Sites with fabric8's informers. */
public final class Operator implements ResourceEventHandler<HasMetadata> {
  private final KubernetesClient client;
  private final String namespace;
  private final SharedIndexInformer<Site> sites;
  private final WorkQueue queue = new WorkQueue(this::reconcile);

  private Operator(KubernetesClient client, String namespace, long resyncMillis) {
    this.client = client;
    this.namespace = namespace;
    sites = client.resources(Site.class).inNamespace(namespace).runnableInformer(resyncMillis);
  }

  public static void main(String[] arguments) {
    String namespace = System.getenv().getOrDefault("WATCH_NAMESPACE", "default");
    double resync = Double.parseDouble(System.getenv().getOrDefault("RESYNC_SECONDS", "30"));
    try (KubernetesClient client = new KubernetesClientBuilder().build()) {
      new Operator(client, namespace, Math.round(resync * 1000)).run();
    }
  }

  /** Ends when an informer gives up, since the operator would be blind from then on. */
  private void run() {
    sites.addEventHandler(this).run();
    Stream<SharedIndexInformer<?>> informers =
        Stream.of(
            sites,
            client.configMaps().inNamespace(namespace).withLabel(Children.LABEL).inform(this),
            client.services().inNamespace(namespace).withLabel(Children.LABEL).inform(this),
            client.apps().deployments().inNamespace(namespace).withLabel(Children.LABEL)
                .inform(this));
    CompletableFuture.anyOf(
            informers.map(SharedIndexInformer::stopped).toArray(CompletableFuture<?>[]::new))
        .join();
  }

  @Override
  public void onAdd(HasMetadata object) {
    queue.add(object.getMetadata().getName());
  }

  @Override
  public void onUpdate(HasMetadata before, HasMetadata object) {
    onAdd(object);
  }

  @Override
  public void onDelete(HasMetadata object, boolean isFinalStateUnknown) {
    onAdd(object);
  }

  private void reconcile(String name) {
    Site cached = sites.getStore().getByKey(Cache.namespaceKeyFunc(namespace, name));
    if (cached == null) {
      return;
    }
    Site site = client.getKubernetesSerialization().clone(cached);
    Children children = new Children(site);
    apply(children.configMap());
    apply(children.service());
    Deployment deployment = apply(children.deployment());
    int ready =
        Optional.ofNullable(deployment.getStatus())
            .map(DeploymentStatus::getReadyReplicas)
            .orElse(0);
    site.setStatus(new Site.Status(site.getMetadata().getGeneration(), ready));
    client.resource(site).updateStatus();
    System.out.println("reconciled " + name);
  }

  private <T extends HasMetadata> T apply(T object) {
    return client.resource(object).fieldManager("site-operator").forceConflicts().serverSideApply();
  }
}
