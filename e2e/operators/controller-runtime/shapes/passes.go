package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const lastStep = 6

// Each write's own event starts the next pass.
func stampTime(ctx context.Context, c client.Client, w *widget) (ctrl.Result, error) {
	w.Object["status"] = map[string]any{"syncedAt": time.Now().Format(time.RFC3339Nano)}
	return ctrl.Result{}, c.Status().Update(ctx, w)
}

func stampTimeEachSecond(ctx context.Context, c client.Client, w *widget) (ctrl.Result, error) {
	if _, err := stampTime(ctx, c, w); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: time.Second}, nil
}

func keepConfigMap(ctx context.Context, c client.Client, w *widget) (ctrl.Result, error) {
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: w.GetName()}}
	_, err := controllerutil.CreateOrUpdate(ctx, c, child, func() error {
		child.Data = map[string]string{"key": "ours"}
		return controllerutil.SetControllerReference(w, child, c.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	// A local answer to this no-op must not make the fight faster.
	ready := client.RawPatch(types.MergePatchType, []byte(`{"status":{"ready":true}}`))
	return ctrl.Result{}, c.Status().Patch(ctx, w, ready)
}

// A Widget with spec.broken has its child refused, posts an Event, and is tried again at once.
func createInVain(ctx context.Context, c client.Client, w *widget) (ctrl.Result, error) {
	if isBroken, _, _ := unstructured.NestedBool(w.Object, "spec", "broken"); !isBroken {
		return ctrl.Result{}, nil
	}
	child := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: w.GetName()},
		Data:       map[string]string{"not a key": ""},
	}
	refusal := c.Create(ctx, child)
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: w.GetNamespace(), GenerateName: w.GetName()},
		InvolvedObject: corev1.ObjectReference{Namespace: w.GetNamespace(), Name: w.GetName()},
		Message:        fmt.Sprint(refusal),
	}
	return ctrl.Result{RequeueAfter: time.Nanosecond}, c.Create(ctx, event)
}

// Each step's event starts the next, and a new spec starts again at the first.
func takeStep(ctx context.Context, c client.Client, w *widget) (ctrl.Result, error) {
	step, _, _ := unstructured.NestedInt64(w.Object, "status", "step")
	observed, _, _ := unstructured.NestedInt64(w.Object, "status", "observedGeneration")
	if observed != w.GetGeneration() {
		step = 0
	}
	if step == lastStep {
		return ctrl.Result{}, nil
	}
	w.Object["status"] = map[string]any{"step": step + 1, "observedGeneration": w.GetGeneration()}
	return ctrl.Result{}, c.Status().Update(ctx, w)
}

// Each change of the Deployment's status brings an apply of it, and a copy of that status.
func applyDeployment(ctx context.Context, c client.Client, w *widget) (ctrl.Result, error) {
	labels := map[string]string{"app": w.GetName()}
	owner := metaapply.OwnerReference().WithAPIVersion(w.GetAPIVersion()).WithKind(w.GetKind()).
		WithName(w.GetName()).WithUID(w.GetUID()).WithController(true)
	pod := coreapply.PodTemplateSpec().WithLabels(labels).WithSpec(
		coreapply.PodSpec().WithContainers(coreapply.Container().WithName("main").WithImage("example.invalid/app")))
	desired := appsapply.Deployment(w.GetName(), w.GetNamespace()).WithOwnerReferences(owner).WithSpec(
		appsapply.DeploymentSpec().WithSelector(metaapply.LabelSelector().WithMatchLabels(labels)).WithTemplate(pod))
	if err := c.Apply(ctx, desired, client.FieldOwner("shapes"), client.ForceOwnership); err != nil {
		return ctrl.Result{}, err
	}
	actual := &appsv1.Deployment{}
	if err := c.Get(ctx, client.ObjectKeyFromObject(w), actual); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before := w.DeepCopy()
	w.Object["status"] = map[string]any{"replicas": int64(actual.Status.Replicas)}
	return ctrl.Result{}, c.Status().Patch(ctx, w, client.MergeFrom(before))
}

// Like Flux: each patch names the version in the cache, and is tried a few times if that is stale.
func patchEightTimes(ctx context.Context, c client.Client, w *widget) (ctrl.Result, error) {
	backoff := wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond}
	for step := range 8 {
		time.Sleep(30 * time.Millisecond)
		err := retry.RetryOnConflict(backoff, func() error {
			if err := c.Get(ctx, client.ObjectKeyFromObject(w), w); err != nil {
				return err
			}
			patch := client.MergeFromWithOptions(w.DeepCopy(), client.MergeFromWithOptimisticLock{})
			w.Object["status"] = map[string]any{"message": fmt.Sprint("step ", step)}
			return noteConflict(c.Status().Patch(ctx, w, patch))
		})
		if err != nil {
			fmt.Println("failed", w.GetName())
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: time.Second}, nil
}
