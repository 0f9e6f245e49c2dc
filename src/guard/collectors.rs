//! Keeps our roles' right to `pods/proxy` to the collectors' pods. RBAC cannot limit a role by a pattern of names.

use serde_json::Value;

use super::admission::{in_namespace, refusing, rule, with_binding};
use crate::{
    api::{Permission, Resource},
    installation::Installation,
};

/// What the name of each collector's pod starts with, and its label `app.kubernetes.io/name`.
pub const COLLECTOR_NAME: &str = "machine-preserver-collector";
/// A made-up RBAC verb. The policy recognises a role's holders by checking for it.
const MARK: &str = "reach-only-collectors";

/// The right to call a collector with this verb, together with what puts its holders under the policy.
pub fn reaching(namespace: &str, verb: &'static [&'static str]) -> [Permission; 2] {
    [verb, &[MARK]].map(|verbs| Permission::new(Resource::PODS.within(namespace), verbs).on("proxy"))
}

pub fn objects(installation: &Installation, namespace: &str) -> [Value; 2] {
    // None of our roles allows `update`. Whoever may do that has rights of their own, and keeps them.
    let may = |verb: &str| format!("authorizer.requestResource.check('{verb}').allowed()");
    let applies = format!("{} && !{}", may(MARK), may("update"));
    let check =
        (format!("request.name.startsWith('{COLLECTOR_NAME}-')"), "your role reaches only the collectors".into());
    let calls = in_namespace(namespace, vec![rule("", &["pods/proxy"], &["CONNECT"])]);
    with_binding(&installation.cluster_wide_name("collectors"), "rbac", refusing(calls, applies, [check]))
}
