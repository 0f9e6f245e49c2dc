//! The harness of every end-to-end test: a [`Site`] is the sandbox's `World` with a running controller, and a [`User`]
//! runs the plugin in one.

mod commands;
mod site;
mod user;

use jiff::SignedDuration;
use sandbox::ApiResult;
pub use sandbox::{Recorded, keys::*};

pub use self::site::Site;
pub use self::user::{PLUGIN, Printed, User, finish, traces};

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

/// The message with which the guard has refused a write.
#[track_caller]
pub fn refusal(outcome: ApiResult) -> String {
    let Err(error) = outcome else { panic!("the write was not refused") };
    assert!(error.is_refusal(), "{error}");
    error.message
}

/// The folder of other projects' files. A test that calls this is `#[ignore]`d, and has `reference` in its path.
pub fn reference() -> std::path::PathBuf {
    sandbox::reference_directory().expect("the folder ../shared/reference")
}
