//! The names that requests and holds use on a Node or a Machine.

pub const PREFIX: &str = "machine-preserver.io/";

/// The request. It wins over the other two spellings.
pub const PRESERVE: &str = "machine-preserver.io/preserve";
/// The request, under the key that a pool manager may act on too.
pub const PRESERVE_SHARED: &str = "node.machine.sapcloud.io/preserve";
/// An early spelling: `true` means `when-failed`.
pub const PRESERVE_WHEN_FAILED: &str = "node.machine.sapcloud.io/preserve-when-failed";
pub const FOR: &str = "machine-preserver.io/for";
pub const UNTIL: &str = "machine-preserver.io/until";
pub const REASON: &str = "machine-preserver.io/reason";
pub const OWNER: &str = "machine-preserver.io/owner";
pub const DRAIN: &str = "machine-preserver.io/drain";
pub const SIGNED: &str = "machine-preserver.io/signed";
/// Who gave the orders that stand on an object.
pub const ORDER_SIGNED: &str = "machine-preserver.io/order-signed";
pub const REQUEST: [&str; 8] = [PRESERVE, PRESERVE_SHARED, PRESERVE_WHEN_FAILED, FOR, UNTIL, REASON, OWNER, DRAIN];

/// The label on a held Machine and its Node.
pub const PRESERVED: &str = "machine-preserver.io/preserved";
pub const HELD_SELECTOR: &str = "machine-preserver.io/preserved=true";
pub const EXPIRES_AT: &str = "machine-preserver.io/expires-at";
/// The record on the Machine, and its copy on the Node.
pub const RECORD: &str = "machine-preserver.io/record";
/// The rest of a record of version 1. It is read, and then removed.
pub const ADDENDUM: &str = "machine-preserver.io/addendum";

// The guard cannot read JSON, so what it needs from the record stands in annotations of its own.

/// The record's state, in one word.
pub const STATE: &str = "machine-preserver.io/state";
/// A mirrored `when-failed` request: the length of the hold that it would start.
pub const ARMED: &str = "machine-preserver.io/armed";
/// The failure for which the machine was let go.
pub const VERDICT: &str = "machine-preserver.io/verdict";
/// Present while the machine is out of its set.
pub const DETACHED: &str = "machine-preserver.io/detached";
/// How long the guard stays up for a hold, whatever becomes of [`EXPIRES_AT`].
pub const GUARD_UNTIL: &str = "machine-preserver.io/guard-until";
/// Present while a program's cordon is on a held Node. The guard then lets the node lift that itself.
pub const PROGRAM_CORDON: &str = "machine-preserver.io/program-cordon";
/// Since when an armed machine's Node has not been ready, where the machine's own status does not say.
pub const UNHEALTHY_SINCE: &str = "machine-preserver.io/unhealthy-since";

/// The label that brings a collector to a Node. Its value names the installation.
pub const COLLECTOR: &str = "machine-preserver.io/collector";
/// Present on a Node from when its collector is told to keep files until it has removed them.
pub const KEEPING: &str = "machine-preserver.io/keeping";

/// The `NoSchedule` taint on a failed held Node.
pub const TAINT: &str = "node.machine.sapcloud.io/preserved";
/// Stands for `spec.unschedulable` among a Node's marks. Kubernetes mirrors that field in this taint.
pub const CORDON: &str = "node.kubernetes.io/unschedulable";
/// The taint with which the cloud says that a VM is stopped.
pub const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
/// The taint that makes Kubernetes free a node's pods and volumes at once. It is safe only on a VM that is stopped.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The label that leaves a Node out of its zone's share of unhealthy ones, at which Kubernetes slows its evictions.
pub const NOT_COUNTED_AS_UNHEALTHY: &str = "node.kubernetes.io/exclude-disruption";
/// The label that takes a Node out of the cloud's load balancers.
pub const NOT_LOAD_BALANCED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const CONDITION: &str = "Preserved";

/// What a request annotation accepts, in words.
pub fn accepted(key: &str) -> &'static str {
    match key {
        FOR => "a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d",
        UNTIL => "an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z",
        DRAIN => "auto, evict, force or never",
        REASON | OWNER => "text of at most 1 KiB",
        PRESERVE_WHEN_FAILED => "true or false",
        _ => "now, when-failed or false",
    }
}
