package sites;

import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.IntOrString;
import io.fabric8.kubernetes.api.model.ObjectMeta;
import io.fabric8.kubernetes.api.model.ObjectMetaBuilder;
import io.fabric8.kubernetes.api.model.Service;
import io.fabric8.kubernetes.api.model.ServiceBuilder;
import io.fabric8.kubernetes.api.model.apps.Deployment;
import io.fabric8.kubernetes.api.model.apps.DeploymentBuilder;
import java.util.Map;

/** The objects that a Site should have. Each takes its name. */
record Children(Site site) {
  static final String LABEL = "kube-hush.example/site";

  ConfigMap configMap() {
    return new ConfigMapBuilder()
        .withMetadata(metadata())
        .addToData("index.html", site.getSpec().content())
        .build();
  }

  Service service() {
    return new ServiceBuilder()
        .withMetadata(metadata())
        .withNewSpec()
        .withSelector(labels())
        .addNewPort()
        .withName("http")
        .withPort(80)
        .withTargetPort(new IntOrString(site.getSpec().port()))
        .endPort()
        .endSpec()
        .build();
  }

  Deployment deployment() {
    return new DeploymentBuilder()
        .withMetadata(metadata())
        .withNewSpec()
        .withReplicas(site.getSpec().replicas())
        .withNewSelector()
        .withMatchLabels(labels())
        .endSelector()
        .withNewTemplate()
        .withMetadata(new ObjectMetaBuilder().withLabels(labels()).build())
        .withNewSpec()
        .addNewContainer()
        .withName("server")
        .withImage("example.invalid/site:1")
        .endContainer()
        .endSpec()
        .endTemplate()
        .endSpec()
        .build();
  }

  private ObjectMeta metadata() {
    return new ObjectMetaBuilder()
        .withName(site.getMetadata().getName())
        .withNamespace(site.getMetadata().getNamespace())
        .withLabels(labels())
        .addNewOwnerReference()
        .withApiVersion(site.getApiVersion())
        .withKind(site.getKind())
        .withName(site.getMetadata().getName())
        .withUid(site.getMetadata().getUid())
        .withController(true)
        .endOwnerReference()
        .build();
  }

  private Map<String, String> labels() {
    return Map.of(LABEL, site.getMetadata().getName());
  }
}
