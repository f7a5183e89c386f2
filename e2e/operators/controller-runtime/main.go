// Command site-operator manages Sites with controller-runtime.
package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		ctrl.Log.Error(err, "stopping")
		os.Exit(1)
	}
}

func run() error {
	namespace := cmp.Or(os.Getenv("WATCH_NAMESPACE"), "default")
	resync, err := time.ParseDuration(cmp.Or(os.Getenv("RESYNC_SECONDS"), "30") + "s")
	if err != nil {
		return fmt.Errorf("reading RESYNC_SECONDS: %w", err)
	}
	addSiteTo(scheme.Scheme)
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Cache:                   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics:                 metrics.Options{BindAddress: "0"},
		LeaderElection:          os.Getenv("LEADER_ELECT") != "false",
		LeaderElectionID:        operatorName,
		LeaderElectionNamespace: namespace,
	})
	if err != nil {
		return fmt.Errorf("creating the manager: %w", err)
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(&Site{}).
		Owns(&corev1.ConfigMap{}).
		Owns(&corev1.Service{}).
		Owns(&appsv1.Deployment{}).
		Complete(&reconciler{Client: manager.GetClient(), resync: resync})
	if err != nil {
		return fmt.Errorf("creating the controller: %w", err)
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
