package sites;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Works on one name at a time, and once for all the events that came while it waited. */
final class WorkQueue {
  private static final Logger LOG = LoggerFactory.getLogger(WorkQueue.class);

  private final Set<String> waiting = ConcurrentHashMap.newKeySet();
  private final Executor worker = Executors.newSingleThreadExecutor(WorkQueue::daemon);
  private final Consumer<String> work;

  WorkQueue(Consumer<String> work) {
    this.work = work;
  }

  void add(String name) {
    if (waiting.add(name)) {
      worker.execute(() -> take(name));
    }
  }

  private void take(String name) {
    waiting.remove(name);
    try {
      work.accept(name);
    } catch (RuntimeException error) {
      // The next resync tries again.
      LOG.warn("cannot reconcile {}: {}", name, error.toString());
    }
  }

  private static Thread daemon(Runnable task) {
    Thread thread = new Thread(task, "reconciler");
    thread.setDaemon(true);
    return thread;
  }
}
