//! What `manifests --shared` prints: the CRD, one guard for the whole seed, and the extension's permissions.

use anyhow::ensure;

use super::{
    gardener::{CLUSTERS, EXTENSIONS},
    names::{CHARTS_CONTROLLER, HEARTBEAT, MANAGER, OWN_NAME, TYPE},
    objects::{self, DEPLOYMENTS, MANAGED_RESOURCES, Objects},
};
use crate::{
    api::{Permission, Resource},
    guard, install,
    installation::{Kind, Side},
    policy,
};

/// Everything that the extension does in the seed, or lets a controller do.
pub fn permissions(namespace: &str) -> anyhow::Result<Vec<Permission>> {
    let leases = Resource::LEASES.within(namespace);
    let mut all = vec![
        Permission::new(leases.clone(), &["create"]),
        Permission::new(leases.clone(), &["get", "patch"]).named(OWN_NAME),
        Permission::new(leases, &["patch"]).named(HEARTBEAT),
        Permission::new(EXTENSIONS, &["get", "list", "watch", "patch"]).named(TYPE),
        Permission::new(EXTENSIONS, &["patch"]).on("status").named(TYPE),
        Permission::new(CLUSTERS, &["get"]),
        Permission::new(Resource::NAMESPACES, &["get", "list", "watch", "patch"]),
        Permission::new(policy::RESOURCE, &["create", "update", "delete"]),
        Permission::watch(DEPLOYMENTS).named(objects::NAME),
        Permission::new(DEPLOYMENTS, &["get"]).named(MANAGER),
        Permission::new(DEPLOYMENTS, &["get"]).named(CHARTS_CONTROLLER),
        Permission::watch(MANAGED_RESOURCES).named(objects::NAME),
    ];
    // A server-side apply names its object even when it creates it, so RBAC can keep us to our own.
    for (resource, name) in Objects::kinds_and_names()? {
        all.push(Permission { name, ..Permission::new(resource, &["get", "create", "patch", "delete"]) });
    }
    // Nobody can grant a right that they lack. Having these spares us `escalate` and `bind`.
    for mut permission in objects::controller_permissions(namespace)? {
        permission.resource.namespace = None;
        permission.name.take_if(|name| name == namespace);
        all.push(permission);
    }
    Ok(all)
}

/// The objects to apply to a seed, as YAML.
pub fn shared_manifests(options: &install::Options) -> anyhow::Result<String> {
    let (provider, namespace) = (options.provider.provider()?, &options.provider.namespace);
    ensure!(options.provider.provider == Kind::Gardener, "--shared goes only with --provider gardener");
    ensure!(
        options.cluster != Some(Side::Target),
        "--shared prints the objects of a seed. The extension writes those of each shoot: leave out --cluster"
    );
    ensure!(
        options.manager_subject.is_none(),
        "--shared guards each namespace against its own machine-controller-manager: leave out --manager-subject"
    );
    let mut objects = vec![policy::crd()];
    objects.extend(provider.guard().deletion.iter().flat_map(guard::shared::objects));
    if options.rbac {
        let home = options.account_namespace.as_ref().unwrap_or(namespace);
        objects.extend(install::account_with(OWN_NAME, home, permissions(namespace)?));
    }
    objects.extend(guard::removal::keep("machine-preserver.shared-keep"));
    objects.iter_mut().for_each(guard::removal::protect);
    install::to_yaml(&objects)
}
