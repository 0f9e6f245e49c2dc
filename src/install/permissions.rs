//! What the controller, and a user of the plugin, must be allowed to do.

use k8s_openapi::api::{core::v1::ServiceAccount, rbac::v1::Subject};
use serde_json::Value;

use super::{
    evidence::{self, pod_logs},
    options::Options,
    roles::roles,
};
use crate::{
    api::{CONFIG_MAPS, Permission, Resource, to_json},
    capture::{Names, Switches},
    guard::{self, Guard, GuardRules, collectors, notes, own_objects},
    installation::{Installation, Side, metadata},
    policy,
    provider::Provider,
};

/// Everything that the controller does in one cluster.
pub fn needed(installation: &Installation, provider: &dyn Provider, rules: &GuardRules, side: Side) -> Vec<Permission> {
    let namespace = &installation.namespace;
    // The Events of a cluster-scoped object go to the default namespace.
    let events = |namespace: &str| Permission::new(Resource::EVENTS.within(namespace), &["create"]);
    if side == Side::Target {
        let mut all = vec![
            Permission::new(Resource::NODES, &["get", "list", "watch", "patch"]),
            Permission::new(Resource::NODES, &["patch"]).on("status"),
            Permission::new(Resource::PODS, &["list", "watch", "delete"]),
            Permission::new(Resource::PODS, &["create"]).on("eviction"),
            events("default"),
            Permission::new(Resource::CLAIMS, &["get"]),
            // Without it, a pod with a claim waits on a dead node.
            Permission::new(Resource::VOLUMES, &["get"]).optional(),
        ];
        all.extend(provider.permissions(side));
        return all;
    }
    let mut all = vec![
        Permission::watch(policy::RESOURCE.within(namespace)),
        Permission::new(policy::RESOURCE.within(namespace), &["patch"]).on("status"),
        Permission::new(Resource::LEASES.within(namespace), &["create"]),
        Permission::new(Resource::LEASES.within(namespace), &["get", "patch"]).named(&installation.instance()),
        events(namespace),
    ];
    if let Some(machines) = provider.machines() {
        all.extend(machines.namespace.is_none().then(|| events("default")));
        all.push(Permission::new(Resource::REVIEWS, &["create"]));
        all.push(Permission::new(machines, &["get", "list", "watch", "patch", "delete"]));
    }
    if let Some((accounts, name)) = rules.deletion.as_ref().and_then(|rules| Guard::account(&rules.subject)) {
        all.push(Permission::new(accounts, &["get"]).named(name).optional());
    }
    all.extend(provider.permissions(side));
    all
}

/// What the case files and the heartbeat take, in the target cluster.
fn for_cases(installation: &Installation, namespace: &str) -> [Permission; 4] {
    [
        Permission::new(CONFIG_MAPS.within(namespace), &["get", "list", "create", "patch", "delete"]),
        Permission::new(Resource::LEASES.within(namespace), &["create"]),
        Permission::new(Resource::LEASES.within(namespace), &["get", "patch"]).named(&installation.heartbeat_name()),
        Permission::new(Resource::EVENTS.within("default"), &["list"]),
    ]
}

/// What `kubectl preserve` takes of the objects on which it writes requests.
fn holding(resource: Resource) -> Permission {
    Permission::new(resource, &["get", "list", "watch", "patch"])
}

fn for_operators(machines: Resource) -> [Permission; 2] {
    let events = Permission::new(machines.events(), &["list"]);
    [holding(machines), events]
}

/// What `kubectl preserve` does in the target cluster, apart from what only `collect` reads.
pub fn for_users(case_namespace: &str) -> Vec<Permission> {
    vec![
        holding(Resource::NODES),
        Permission::new(CONFIG_MAPS.within(case_namespace), &["get", "list", "patch"]),
        Permission::new(Resource::LEASES.within(case_namespace), &["list"]),
        // They stand in for the timeline of a hold that has no case file.
        Permission::new(Resource::EVENTS.within("default"), &["list"]).optional(),
        // To name a policy that no controller serves.
        Permission::new(policy::RESOURCE, &["list"]).optional(),
    ]
}

/// Roles that reach into every namespace or node, and that nobody gets without being named for them.
fn for_logs(names: &Names) -> Vec<Value> {
    let [pods, events] = [Resource::PODS, Resource::EVENTS].map(|resource| Permission::new(resource, &["list"]));
    let all = [
        ("collector", [vec![pods, events, pod_logs()], evidence::for_log_readers(names)].concat()),
        ("volumes", evidence::for_volume_readers(names)),
        // RBAC cannot narrow this to logs: it is enough to run commands in any container.
        ("node-logs", vec![Permission::new(Resource::NODES, &["get"]).on("proxy")]),
    ];
    let objects = |(who, permissions)| {
        roles(&names.installation.cluster_wide_name(who), "plugin", permissions)
            .map(|role| role.object())
            .collect::<Vec<_>>()
    };
    all.into_iter().flat_map(objects).collect()
}

/// The controller's roles for evidence, and the policies that limit them. `user` is that of its service account.
fn for_evidence(all: &Options, subject: &Subject, user: &str) -> Vec<Value> {
    let (names, Switches { evidence: is_on, keep_logs, steps }) = (all.evidence_names(), &all.evidence);
    let Names { installation, namespace } = &names;
    // The limits come before the rights.
    let mut objects = collectors::objects(installation, namespace).to_vec();
    // Also while capture is off, since what was kept before must still be removed.
    let mut bound = vec![("evidence".to_owned(), "rbac", evidence::for_controller(&names))];
    bound.extend((*is_on && *keep_logs).then(|| ("keep-logs".into(), "keep-logs", vec![pod_logs()])));
    if *is_on && !steps.is_empty() {
        objects.extend(guard::steps::objects(installation, namespace, user, steps));
        bound.extend(steps.iter().map(|step| (format!("step-{step}"), "step", evidence::for_step(namespace, step))));
    }
    for (part, component, permissions) in bound {
        let name = installation.cluster_wide_name(&part);
        objects.extend(roles(&name, component, permissions).flat_map(|role| [role.object(), role.binding(subject)]));
    }
    objects
}

/// Permissions in the target cluster, as they are granted for the place of the case files.
fn placed(all: &Options, provider: &dyn Provider, mut permissions: Vec<Permission>) -> Vec<Permission> {
    if !all.cases.is_system() {
        return permissions;
    }
    let cases = &all.cases.case_namespace;
    if provider.has_roles_only_in_system_namespace() {
        // A right in one namespace becomes one in all of them, which is too much for what can be done without.
        permissions
            .retain(|it| !it.optional || it.resource.namespace.as_ref().is_none_or(|namespace| namespace == cases));
        for permission in &mut permissions {
            permission.resource.namespace.take_if(|namespace| namespace != cases);
        }
    }
    permissions.push(own_objects::mark(cases));
    permissions
}

fn service_account(name: &str, home: &str) -> (Value, Subject) {
    let account = ServiceAccount { metadata: metadata(name, Some(home), "rbac"), ..ServiceAccount::default() };
    let subject =
        Subject { kind: "ServiceAccount".into(), name: name.into(), namespace: Some(home.into()), api_group: None };
    (to_json(&account), subject)
}

/// A service account with roles of the same name.
pub fn account_with(name: &str, home: &str, permissions: Vec<Permission>) -> Vec<Value> {
    let (account, subject) = service_account(name, home);
    let roles = roles(name, "rbac", permissions).flat_map(|role| [role.object(), role.binding(&subject)]);
    std::iter::once(account).chain(roles).collect()
}

/// The service account with its roles, and the roles for the plugin's users.
pub(super) fn objects(
    account: &str,
    all: &Options,
    provider: &dyn Provider,
    rules: &GuardRules,
    sides: &[Side],
) -> Vec<Value> {
    let (installation, cases) = (&all.provider, all.cases.case_namespace.as_str());
    let home = all.account_namespace.as_ref().unwrap_or(&installation.namespace);
    let (object, subject) = service_account(account, home);
    let (mut objects, user) = (vec![object], format!("system:serviceaccount:{home}:{account}"));
    if sides.contains(&Side::Target) && all.cases.is_system() {
        objects.extend(own_objects::objects(installation, cases, &user));
    }
    if sides.contains(&Side::Target) {
        objects.extend(notes::objects(installation, cases));
        objects.extend(for_evidence(all, &subject, &user).into_iter().chain(for_logs(&all.evidence_names())));
    }
    for &side in sides {
        let mut permissions = needed(installation, provider, rules, side);
        if side == Side::Target {
            permissions.extend(for_cases(installation, cases));
            permissions = placed(all, provider, permissions);
        }
        let name = installation.cluster_wide_name(side.name());
        for role in roles(&name, "rbac", permissions) {
            objects.extend([role.object(), role.binding(&subject)]);
        }
        let (who, permissions) = match side {
            Side::Control => ("operator", provider.machines().into_iter().flat_map(for_operators).collect()),
            Side::Target => ("user", placed(all, provider, [for_users(cases), vec![notes::mark(cases)]].concat())),
        };
        objects.extend(roles(&installation.cluster_wide_name(who), "plugin", permissions).map(|role| role.object()));
    }
    objects
}
