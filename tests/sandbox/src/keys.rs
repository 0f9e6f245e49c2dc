//! The annotations and taints of a hold.
//!
//! They are spelled out, not imported from the product: users depend on these names, so a change must fail a test.

pub const PRESERVE: &str = "machine-preserver.io/preserve";
pub const MCM_PRESERVE: &str = "node.machine.sapcloud.io/preserve";
pub const PRESERVE_WHEN_FAILED: &str = "node.machine.sapcloud.io/preserve-when-failed";
pub const STATE: &str = "machine-preserver.io/state";
pub const FOR: &str = "machine-preserver.io/for";
pub const UNTIL: &str = "machine-preserver.io/until";
pub const DRAIN: &str = "machine-preserver.io/drain";
pub const OWNER: &str = "machine-preserver.io/owner";
pub const REASON: &str = "machine-preserver.io/reason";
pub const REQUEST: [&str; 8] = [PRESERVE, MCM_PRESERVE, PRESERVE_WHEN_FAILED, FOR, UNTIL, REASON, OWNER, DRAIN];
pub const EXPIRES_AT: &str = "machine-preserver.io/expires-at";
pub const GUARD_UNTIL: &str = "machine-preserver.io/guard-until";
pub const ARMED: &str = "machine-preserver.io/armed";
pub const RECORD: &str = "machine-preserver.io/record";
pub const COLLECTOR: &str = "machine-preserver.io/collector";
pub const TAINT: &str = "node.machine.sapcloud.io/preserved";
pub const PREFER_NO_SCHEDULE: &str = "deployment.machine.sapcloud.io/prefer-no-schedule";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";
pub const CRITICAL_COMPONENTS: &str = "node.gardener.cloud/critical-components-not-ready";
