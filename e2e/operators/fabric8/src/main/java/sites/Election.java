package sites;

import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.extended.leaderelection.LeaderCallbacks;
import io.fabric8.kubernetes.client.extended.leaderelection.LeaderElectionConfig;
import io.fabric8.kubernetes.client.extended.leaderelection.LeaderElectionConfigBuilder;
import io.fabric8.kubernetes.client.extended.leaderelection.resourcelock.LeaseLock;
import java.time.Duration;

/** Takes part in fabric8's election under the name in its argument, and does nothing else. */
public final class Election {
  private Election() {}

  public static void main(String[] arguments) {
    String namespace = System.getenv().getOrDefault("WATCH_NAMESPACE", "default");
    LeaderElectionConfig config =
        new LeaderElectionConfigBuilder()
            .withName("election")
            .withLock(new LeaseLock(namespace, "election", arguments[0]))
            .withLeaseDuration(Duration.ofSeconds(15))
            .withRenewDeadline(Duration.ofSeconds(10))
            .withRetryPeriod(Duration.ofSeconds(2))
            .withLeaderCallbacks(
                new LeaderCallbacks(() -> System.out.println("leading"), () -> {}, leader -> {}))
            .build();
    try (KubernetesClient client = new KubernetesClientBuilder().build()) {
      System.out.println("candidate");
      client.leaderElector().withConfig(config).build().run();
    }
  }
}
