package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	operatorName = "site-operator"
	siteLabel    = "kube-hush.example/site"
)

// reconciler writes in both usual ways: server-side apply, and CreateOrUpdate.
type reconciler struct {
	client.Client
	resync time.Duration
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &Site{}
	if err := r.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.applyConfigMap(ctx, site); err != nil {
		return ctrl.Result{}, fmt.Errorf("applying the ConfigMap: %w", err)
	}
	if err := r.applyService(ctx, site); err != nil {
		return ctrl.Result{}, fmt.Errorf("applying the Service: %w", err)
	}
	deployment, err := r.updateDeployment(ctx, site)
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("updating the Deployment: %w", err)
	}
	site.Status = SiteStatus{
		ObservedGeneration: site.Generation,
		ReadyReplicas:      deployment.Status.ReadyReplicas,
	}
	if err := r.Status().Update(ctx, site); err != nil {
		return ctrl.Result{}, fmt.Errorf("updating the status: %w", err)
	}
	fmt.Println("reconciled", site.Name)
	return ctrl.Result{RequeueAfter: r.resync}, nil
}

func (r *reconciler) applyConfigMap(ctx context.Context, site *Site) error {
	configMap := corev1ac.ConfigMap(site.Name, site.Namespace).
		WithLabels(labels(site)).
		WithOwnerReferences(owner(site)).
		WithData(map[string]string{"index.html": site.Spec.Content})
	return r.Apply(ctx, configMap, client.FieldOwner(operatorName), client.ForceOwnership)
}

func (r *reconciler) applyService(ctx context.Context, site *Site) error {
	port := corev1ac.ServicePort().WithName("http").WithPort(80).
		WithTargetPort(intstr.FromInt32(site.Spec.Port))
	service := corev1ac.Service(site.Name, site.Namespace).
		WithLabels(labels(site)).
		WithOwnerReferences(owner(site)).
		WithSpec(corev1ac.ServiceSpec().WithSelector(labels(site)).WithPorts(port))
	return r.Apply(ctx, service, client.FieldOwner(operatorName), client.ForceOwnership)
}

// updateDeployment replaces the template, and with it the server's defaults, so it sends a PUT on
// every pass. Many operators do.
func (r *reconciler) updateDeployment(ctx context.Context, site *Site) (*appsv1.Deployment, error) {
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name, Namespace: site.Namespace},
	}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, deployment, func() error {
		deployment.Labels = labels(site)
		deployment.Spec.Replicas = &site.Spec.Replicas
		deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels(site)}
		deployment.Spec.Template = corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels(site)},
			Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "server", Image: "example.invalid/site:1"}},
			},
		}
		return ctrl.SetControllerReference(site, deployment, r.Scheme())
	})
	return deployment, err
}

func labels(site *Site) map[string]string {
	return map[string]string{siteLabel: site.Name}
}

func owner(site *Site) *metav1ac.OwnerReferenceApplyConfiguration {
	return metav1ac.OwnerReference().
		WithAPIVersion(groupVersion.String()).WithKind("Site").
		WithName(site.Name).WithUID(site.UID).
		WithController(true).WithBlockOwnerDeletion(true)
}
