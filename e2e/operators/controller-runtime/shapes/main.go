// Command shapes is an operator that floods, or that is healthy and only looks as if it did.
//
// SHAPE picks its behaviour, and GROUP is the API group of its Widgets. It prints a line for each
// pass and for each conflict. It leaves a Widget with spec.idle alone.
package main

import (
	"context"
	"fmt"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type widget = unstructured.Unstructured

type shape struct {
	pass func(context.Context, client.Client, *widget) (ctrl.Result, error)
	// The kind whose events also start a pass, if any.
	owns client.Object
	// Whether only a change of the spec starts a pass, so that the operator's own echoes don't.
	ignoresStatus bool
}

var shapes = map[string]shape{
	"loop":    {pass: stampTime},
	"fight":   {pass: keepConfigMap, owns: &corev1.ConfigMap{}},
	"storm":   {pass: createInVain},
	"steps":   {pass: takeStep},
	"rollout": {pass: applyDeployment, owns: &appsv1.Deployment{}},
	"patches": {pass: patchEightTimes, ignoresStatus: true},
	"timer":   {pass: stampTimeEachSecond, ignoresStatus: true},
}

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		ctrl.Log.Error(err, "stopping")
		os.Exit(1)
	}
}

func run() error {
	name := os.Getenv("SHAPE")
	shape, isKnown := shapes[name]
	if !isKnown {
		return fmt.Errorf("there is no shape %q", name)
	}
	namespaces := map[string]cache.Config{os.Getenv("WATCH_NAMESPACE"): {}}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Cache:   cache.Options{DefaultNamespaces: namespaces},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Metrics: metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return fmt.Errorf("creating the manager: %w", err)
	}
	var options []builder.ForOption
	if shape.ignoresStatus {
		options = append(options, builder.WithPredicates(predicate.GenerationChangedPredicate{}))
	}
	controller := ctrl.NewControllerManagedBy(manager).For(newWidget(), options...)
	if shape.owns != nil {
		controller = controller.Owns(shape.owns)
	}
	if err := controller.Complete(shape.reconciler(manager.GetClient())); err != nil {
		return fmt.Errorf("creating the controller: %w", err)
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func newWidget() *widget {
	w := &widget{}
	w.SetAPIVersion(os.Getenv("GROUP") + "/v1")
	w.SetKind("Widget")
	return w
}

func (s shape) reconciler(c client.Client) reconcile.Func {
	return func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		w := newWidget()
		if err := c.Get(ctx, request.NamespacedName, w); err != nil {
			fmt.Println("missing", request.Name)
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		fmt.Printf("reconciled %s at generation %d.\n", w.GetName(), w.GetGeneration())
		if isIdle, _, _ := unstructured.NestedBool(w.Object, "spec", "idle"); isIdle {
			return ctrl.Result{}, nil
		}
		result, err := s.pass(ctx, c, w)
		return result, noteConflict(err)
	}
}

func noteConflict(err error) error {
	if errors.IsConflict(err) {
		fmt.Println("conflict")
	}
	return err
}
