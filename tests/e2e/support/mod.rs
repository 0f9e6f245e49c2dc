//! What the tests of holds share: a world with a running controller, and the steps of a hold in it.

mod commands;
mod reading;
mod site;

use std::time::Duration;

use jiff::SignedDuration;

pub use self::reading::{Recorded, surface};
pub use self::site::Site;

// Spelled out, not imported from the product: users depend on these names, so a change must fail a test.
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
pub const TAINT: &str = "node.machine.sapcloud.io/preserved";
pub const PREFER_NO_SCHEDULE: &str = "deployment.machine.sapcloud.io/prefer-no-schedule";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";

/// How long a test watches for something that must not happen.
pub const A_WHILE: Duration = Duration::from_millis(1500);

/// The default `timeout`.
pub const FULL_LENGTH: SignedDuration = SignedDuration::from_hours(72);
/// The default `expiryWarning`, which is the notice of most cuts.
pub const NOTICE: SignedDuration = SignedDuration::from_hours(2);
/// The notice of a cut for which somebody waits.
pub const SHORT_NOTICE: SignedDuration = SignedDuration::from_mins(15);

/// A time so many seconds from now, without a fraction.
pub fn in_seconds(seconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + seconds).expect("a time near now")
}

/// The folder of other projects' files. A test that calls this is `#[ignore]`d, and has `reference` in its path.
pub fn reference() -> std::path::PathBuf {
    sandbox::reference_directory().expect("the folder ../shared/reference")
}
