//! One guard for all shoots of a Gardener seed. An API server keeps each policy compiled, and walks through all of them
//! on every write, so a guard for each shoot would cost a large seed several times its memory and its speed.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    DeletionRules, Guard,
    admission::labelled,
    deletion_warning,
    policies::{Scope, Subject, clock_keeper},
    probe::event,
    rules::{self, Rules},
};
use crate::api::{Resource, named};

/// The guard applies in the namespaces where this label is `true`.
pub const GUARDED: &str = "machine-preserver.io/guarded";

/// CEL: the user of the MCM in the request's namespace.
const OWN_MANAGER: &str = "'system:serviceaccount:' + request.namespace + ':machine-controller-manager'";
/// CEL: whether any shoot's MCM makes the request.
const BY_ANY_MANAGER: &str = "request.userInfo.username.startsWith('system:serviceaccount:') \
                              && request.userInfo.username.endsWith(':machine-controller-manager')";

/// It has no namespace in it, since gardenlet gives each installation of the extension a new one.
fn name(part: &str) -> String {
    format!("machine-preserver.shared-{part}")
}

fn probe_name(guard: Guard) -> String {
    format!("machine-preserver-probe.shared-{}", guard.name())
}

/// As [`Guard::probe`], for a namespace under this guard.
pub fn shared_probe(guard: Guard, namespace: &str, clock_after: Timestamp) -> (Resource, Value) {
    event(named(probe_name(guard)), namespace, clock_after)
}

pub fn objects(deletion: &DeletionRules) -> Vec<Value> {
    // If another shoot's MCM has roles here, it may not delete held machines either, and its annotations are checked as
    // anybody's.
    let by_own = format!("request.userInfo.username == {OWN_MANAGER}");
    let policies = [
        (Guard::Deletion, Rules { applies: BY_ANY_MANAGER.into(), ..rules::deletion(deletion) }),
        (Guard::MachineRequests, rules::machine_requests(deletion, &by_own)),
    ];
    let framed = policies.into_iter().flat_map(|(guard, policy)| {
        let scope = Scope {
            name: name(guard.name()),
            probe_name: probe_name(guard),
            namespaces: Some(labelled(GUARDED, "true")),
            objects: None,
            subject: Subject::Computed(OWN_MANAGER),
        };
        guard.frame(policy, scope)
    });
    let warning = deletion_warning::objects(&name("held-machine"), &deletion.machines, Some(labelled(GUARDED, "true")));
    clock_keeper(&name("clock")).into_iter().chain(framed).chain(warning).collect()
}
