//! Keeps our writes to our own objects, in a namespace that we share with the cluster's own components. RBAC can limit
//! a role neither by label nor by a pattern of names, so an admission policy does.

use serde_json::Value;

use super::admission::{in_namespace, refusing, rule, with_binding};
use crate::{
    api::{CONFIG_MAPS, Permission, Resource},
    installation::Installation,
};

/// A made-up RBAC verb. The policy recognises a role's holders by checking for it.
const MARK: &str = "write-only-case-files";
/// A case file's name has the start of its hold and a hash. The name counts beside the label, or we could create an
/// object under a name that another program is going to look for.
const NAMES: &str = "^machine-preserver([.-]|$)|-[0-9]{8}-[0-9]{6}-[0-9a-f]{4}([.-]|$)";

/// What puts the holders of a role under the policy.
pub fn mark(namespace: &str) -> Permission {
    Permission::new(CONFIG_MAPS.within(namespace), &[MARK])
}

/// The policy and its binding. `controller` is the user of our service account.
pub fn objects(installation: &Installation, namespace: &str, controller: &str) -> [Value; 2] {
    // None of our roles allows `update`. Whoever may do that has rights of their own, and keeps them.
    let applies = format!(
        "request.userInfo.username == '{controller}' || (request.resource.resource == '{}' \
         && !authorizer.requestResource.check('update').allowed() && authorizer.requestResource.check('{MARK}').allowed())",
        CONFIG_MAPS.plural
    );
    let is_ours = |object| {
        format!(
            "({object} == null || (dyn({object}).metadata.name.matches('{NAMES}') \
             && dyn({object}).metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver'))"
        )
    };
    let writes = |resource: Resource| rule(resource.group, &[resource.plural], &["CREATE", "UPDATE", "DELETE"]);
    let message = format!("in {namespace}, its roles may change only its own objects");
    let check = (format!("{} && {}", is_ours("oldObject"), is_ours("object")), message);
    let spec = refusing(in_namespace(namespace, vec![writes(CONFIG_MAPS), writes(Resource::LEASES)]), applies, [check]);
    with_binding(&installation.cluster_wide_name("own-objects"), "rbac", spec)
}
