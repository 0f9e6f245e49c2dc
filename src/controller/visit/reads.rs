//! The live reads that a decision can ask for.

use std::collections::BTreeSet;

use super::visitor::{Unfinished, Visitor, make_call};
use crate::{
    api::{Error, Meta, Name, Resource},
    hold::{LiveRead, keys},
    index::{Cache, Call, Collection, Key, Live, Object},
    installation::Side,
    policy::PoolView,
};

/// More machines than this are read by one list.
const MOST_SINGLE_READS: usize = 2;

pub async fn read_live(visitor: &impl Visitor, key: &Key, read: LiveRead, live: &mut Live) -> Result<(), Unfinished> {
    let (name, machines) = (key.name(), visitor.index().cache().provider().machines());
    let node = visitor.index().fleet().machine(name).and_then(|machine| machine.node.clone());
    match read {
        LiveRead::Node | LiveRead::Clock => {
            let call = if read == LiveRead::Node {
                Call::read(None, &node.unwrap_or_default())
            } else {
                Call::read(machines, name)
            };
            make_call(visitor, key, &call).await?;
            // Each answer carries the server's time.
            live.reads.server_time = visitor.server_time(call.target().0);
            live.reads.set(LiveRead::Clock, live.reads.server_time.is_some());
        }
        LiveRead::Pool | LiveRead::Members => {
            live.pool = Some(read_pool(visitor, name, read == LiveRead::Members).await?);
        }
        LiveRead::Holds => read_holds(visitor, key, machines).await?,
    }
    live.reads.set(read, read != LiveRead::Clock || live.reads.server_time.is_some());
    Ok(())
}

/// Reads by lists, because the controller's roles allow nothing else. A list without a version is as fresh as a read
/// of one object.
async fn read_pool(visitor: &impl Visitor, name: &str, with_members: bool) -> Result<Cache, Error> {
    let (mut live, mut lists) = (visitor.index().cache().for_live_read(name), Vec::new());
    {
        let index = visitor.index();
        // The members come first. A set that grew between the two reads would otherwise seem to have too many.
        if let Some((machine, kind)) =
            index.fleet().machine(name).zip(live.provider().machines()).filter(|_| with_members)
        {
            let select = |all: Resource, (key, value)| all.with_labels(&format!("{key}={value}"));
            let sets = index.fleet().sets_around(machine);
            lists.extend(sets.map(|set| (set.selector.iter().fold(kind.clone(), select), Collection::Machines)));
        }
        let feeds = index.feeds(None).into_iter().map(|feed| (feed.resource, feed.collection));
        lists.extend(
            feeds.filter(|(_, collection)| matches!(collection, Collection::Related(_) | Collection::Policies)),
        );
    }
    for (resource, collection) in lists {
        let keep = |text: &str| {
            let (Ok(object), index) = (live.parse(collection, text), visitor.index()) else { return };
            // Only the cache knows since when a set has had too many members.
            let surplus = if let Object::Set(set) = &object { index.fleet().surplus(&set.meta.name) } else { None };
            live.put(object, surplus.map_or(index.now(), |(_, since)| since));
        };
        visitor.list(Side::Control, &resource, keep).await?;
    }
    Ok(live)
}

/// Reads the other machines that count toward the pool's limits. Holds that the index does not know are not looked for,
/// since they could only add to the reason for ending this hold.
async fn read_holds(visitor: &impl Visitor, key: &Key, machines: Option<Resource>) -> Result<(), Unfinished> {
    let with_claims =
        |pool: PoolView| pool.usage.machines().filter(|other| *other != key.name()).map(Name::from).collect();
    let mut unread: BTreeSet<Name> = visitor.index().pool_around(key.name()).map(with_claims).unwrap_or_default();
    let read = |name: &str| Call::read(machines.clone(), name);
    let own = read(key.name());
    let (side, kind, _) = own.target();
    if !visitor.may_call(side) {
        return Err(Unfinished::OtherCluster);
    }
    if unread.len() > MOST_SINGLE_READS {
        let take_in = |text: &str| {
            if let Some(name) = Meta::of(text).ok().and_then(|meta| unread.take(&meta.name)) {
                let _ = visitor.index().take_reply(&read(&name), None, Some(text));
            }
        };
        visitor.list(side, &kind.clone().with_labels(keys::HELD_SELECTOR), take_in).await?;
    }
    for name in unread {
        make_call(visitor, key, &read(&name)).await?;
    }
    Ok(())
}
