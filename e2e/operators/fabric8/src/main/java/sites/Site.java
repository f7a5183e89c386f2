package sites;

import io.fabric8.kubernetes.api.model.Namespaced;
import io.fabric8.kubernetes.client.CustomResource;
import io.fabric8.kubernetes.model.annotation.Group;
import io.fabric8.kubernetes.model.annotation.Version;

/** A page that a Deployment serves behind a Service. */
@Group("kube-hush.example")
@Version("v1")
public final class Site extends CustomResource<Site.Spec, Site.Status> implements Namespaced {
  private static final long serialVersionUID = 1L;

  public record Spec(String content, int port, int replicas) {}

  public record Status(long observedGeneration, int readyReplicas) {}
}
