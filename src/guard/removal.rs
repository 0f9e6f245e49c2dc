//! What a removal must not take with it, whichever program does the removing.
//!
//! helm runs `cleanup` first. Argo CD, Flux and `kubectl delete` run nothing, so the API server tells them no.

use k8s_openapi::api::admissionregistration::v1::{MatchResources, ParamRef};
use serde_json::{Value, json};

use super::{
    admission::{binding, clock, labelled, policy, refusing, rule, with_binding},
    cel::{ANNOTATIONS, LABELS, annotation},
};
use crate::installation::{CLUSTER_LABEL, Installation, NAMESPACE_LABEL};

/// On the leader's Lease: whether any machine is held or detached.
pub const HAS_HOLDS: &str = "machine-preserver.io/has-holds";
/// The label of a namespace or a CRD that people cannot delete while it has it.
const KEEP: &str = "machine-preserver.io/keep";
/// Flux leaves an object alone if this annotation is `disabled`. Each object that outlasts a removal has it.
const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
/// An admission policy cannot protect another, and one that is being deleted is still in force. Nothing removes this.
const FINALIZER: &str = "machine-preserver.io/needed-by-the-next-install";

/// Marks an object so that it outlasts a removal, if it is one that must.
pub fn protect(object: &mut Value) {
    let is_store = matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition"));
    let metadata = &mut object["metadata"];
    match metadata["labels"]["app.kubernetes.io/component"].as_str() {
        _ if is_store => metadata["labels"][KEEP] = "true".into(),
        Some("clock" | "step-keeper" | "keep") => {
            // So a deletion of everything with our usual name passes it over, and does not wait for the finalizer.
            metadata["labels"]["app.kubernetes.io/name"] = "machine-preserver-keeper".into();
            metadata["finalizers"] = json!([FINALIZER]);
        }
        Some("removal") => {}
        _ => return,
    }
    metadata["annotations"][PRUNE] = "disabled".into();
    metadata["annotations"]["argocd.argoproj.io/sync-options"] = "Prune=false,Delete=false".into();
    // Argo CD would show an Application with such a leftover as out of sync.
    metadata["annotations"]["argocd.argoproj.io/compare-options"] = "IgnoreExtraneous".into();
}

/// Whether an object must stay when the rest is removed, even after a cleanup.
pub fn outlasts(object: &Value) -> bool {
    !object["metadata"]["annotations"][PRUNE].is_null()
        && object["metadata"]["labels"]["app.kubernetes.io/component"] != "removal"
}

/// The policy that protects the case files, the evidence and the policies from `kubectl delete`. Its refusal also keeps
/// kubectl from waiting for [`FINALIZER`].
pub fn keep(name: &str) -> [Value; 2] {
    let rules = vec![
        rule("", &["namespaces"], &["DELETE"]),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["DELETE"]),
    ];
    let object_selector = Some(labelled(KEEP, "true"));
    let constraints = MatchResources { resource_rules: Some(rules), object_selector, ..MatchResources::default() };
    // Gardener empties a shoot before it deletes it.
    let applies = "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:') \
                   && !request.userInfo.username.startsWith('gardener.cloud:')";
    let message = format!(
        "case files, evidence or policies would be deleted with this, so it stays. To delete them too, first remove \
         its label {KEEP}"
    );
    with_binding(name, "keep", refusing(constraints, applies.into(), [("false".into(), message)]))
}

/// The policy that makes a removal wait while machines are held.
pub fn wait_for_holds(installation: &Installation) -> [Value; 2] {
    let (name, namespace) = (installation.cluster_wide_name("removal"), &installation.namespace);
    let role_names = ["control", "target", "evidence"].map(|part| installation.cluster_wide_name(part));
    let rules = vec![
        rule("apps", &["deployments", "daemonsets"], &["DELETE"]),
        rule("", &["serviceaccounts", "namespaces"], &["DELETE"]),
        rule(
            "rbac.authorization.k8s.io",
            &["roles", "rolebindings", "clusterroles", "clusterrolebindings"],
            &["DELETE"],
        ),
    ];
    let is_needed = [
        format!(
            "request.resource.group == 'apps' && {} == '{namespace}' && {} == '{}'",
            annotation(LABELS, NAMESPACE_LABEL),
            annotation(LABELS, CLUSTER_LABEL),
            installation.cluster_name.as_deref().unwrap_or_default()
        ),
        format!("dyn(oldObject).metadata.name in ['{}']", role_names.join("', '")),
        format!(
            "request.resource.resource == 'serviceaccounts' && request.namespace == '{namespace}' \
             && dyn(oldObject).metadata.name == 'machine-preserver'"
        ),
        // A program deletes the namespace only together with its machines.
        format!(
            "request.resource.resource == 'namespaces' && dyn(oldObject).metadata.name == '{namespace}' \
             && !request.userInfo.username.startsWith('system:serviceaccount:')"
        ),
    ];
    // helm has the hook, and `--no-hooks` is the way to remove a release under running holds.
    let is_helms = format!("'meta.helm.sh/release-name' in {ANNOTATIONS} || 'helm.sh/hook' in {ANNOTATIONS}");
    let applies = format!("!({is_helms}) && (({}))", is_needed.join(") || ("));
    let message = format!(
        "machines are still held, and without this nothing would end their holds or delete their VMs. \
         `kubectl preserve list` shows them. Release them, or run `machine-preserver cleanup`, and then delete again. \
         To keep the holds instead, apply everything again, since the guard may be gone. To delete this anyway, \
         first run: kubectl delete validatingadmissionpolicybinding {name}"
    );
    let check = format!("dyn(params).metadata.?annotations[?'{HAS_HOLDS}'].orValue('') != 'true'");
    let constraints = MatchResources { resource_rules: Some(rules), ..MatchResources::default() };
    let mut spec = refusing(constraints, applies, [(check, message)]);
    (spec.param_kind, spec.failure_policy) = (Some(clock()), Some("Ignore".into()));
    let lease = ParamRef {
        name: Some(installation.instance()),
        namespace: Some(namespace.clone()),
        parameter_not_found_action: Some("Allow".into()),
        selector: None,
    };
    [policy(&name, "removal", spec), binding(&name, "removal", &name, Some(lease), None)]
}
