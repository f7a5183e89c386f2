"""Takes part in the official client's election under the name in its argument."""

import os
import sys

from kubernetes import config
from kubernetes.leaderelection import electionconfig, leaderelection
from kubernetes.leaderelection.resourcelock.leaselock import LeaseLock

config.load_kube_config()
lock = LeaseLock("election", os.environ.get("WATCH_NAMESPACE", "default"), sys.argv[1])
settings = electionconfig.Config(
    lock,
    lease_duration=15,
    renew_deadline=10,
    retry_period=2,
    onstarted_leading=lambda: print("leading", flush=True),
    onstopped_leading=None,
)
print("candidate", flush=True)
leaderelection.LeaderElection(settings).run()
