//! A hold harms no workload: it keeps no volume for long, and is misled neither by a sick node nor by a program.

mod cordons;
mod sick_nodes;
mod unserved;
mod volumes;

use std::time::Duration;

use sandbox::{Options, Provider};

use crate::support::Site;

/// Plain nodes, which the autoscaler does not remove while a test looks at them.
async fn plain_nodes() -> Site {
    let options = Options::new(Provider::Nodes);
    Site::start(Options { dedicated: false, unneeded_time: Duration::from_hours(1), ..options }).await
}
