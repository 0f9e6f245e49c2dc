//! A network that stops carrying anything, and does not say so.

use std::time::Instant;

use anyhow::Result;

use super::Setup;
use crate::Kind;
use crate::bench::fleet::{for_each, phase};
use crate::bench::measure::{self, ask, marked_nodes};
use crate::bench::subject::Subject;
use crate::bench::table::Line;
use crate::bench::watch::Sightings;
use crate::bench::{CONTROLLER, HELD, REQUEST, Relay};

const FAILURES: u32 = 64;
/// Enough requests at once for every worker to open a connection.
const EARLIER_REQUESTS: u32 = 64;

/// The verdict on each failure needs the target cluster. A request on a Machine does not.
pub(super) async fn hang(setup: &mut Setup<'_>) -> Result<Line> {
    let (failing, asked) = (setup.fleet.add(FAILURES).await?, setup.fleet.add(1).await?.remove(0));
    let (api, relay) = (setup.world.control(), Relay::start(setup.world.target_plane()).await?);
    let (subject, _) = Subject::start(setup.controller().target_through_relay(&relay)).await?;
    subject.until_quiet().await?;
    let mut guarded = Sightings::start(api, Kind::GARDENER_MACHINE, |machine| machine.has(HELD)).await?;

    relay.hang();
    for_each(&failing, |name| api.patch_status(Kind::GARDENER_MACHINE, name, phase("Failed"))).await?;
    let sent = Instant::now();
    api.annotate(Kind::GARDENER_MACHINE, &asked, &[(REQUEST, Some("now"))]).await?;
    Ok(Line::hang(FAILURES, guarded.time_of(&asked).await? - sent))
}

/// The connections die at the worst moment: just after a burst, when there are many and none is near a time limit. The
/// Lease is renewed over them too.
pub(super) async fn silence(setup: &mut Setup<'_>) -> Result<Line> {
    let (earlier, asked) = (setup.fleet.add(EARLIER_REQUESTS).await?, setup.fleet.add(1).await?.remove(0));
    let (api, relay) = (setup.world.target(), Relay::start(setup.world.control_plane()).await?);
    let _controller = Subject::start(setup.controller().through_relay(&relay).leader_election()).await?;
    let mut marked = marked_nodes(api).await?;
    measure::burst(api, &earlier, CONTROLLER).await?;

    relay.silence_open_connections();
    let sent = Instant::now();
    ask(api, &asked, REQUEST).await?;
    Ok(Line::silence(EARLIER_REQUESTS + 1, marked.time_of(&asked).await? - sent))
}
