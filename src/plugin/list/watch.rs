//! `list --watch`: prints a line whenever it changes.

use std::{cell::RefCell, collections::BTreeMap, convert::Infallible, time::Duration};

use tokio::sync::Notify;

use super::{
    item::{Item, Key, Lines, key},
    print::Printer,
    wanted::Wanted,
};
use crate::{
    api::{self, Change},
    plugin::{controllers::Controllers, terminal::print_to_stderr},
};

/// The plugin's role allows no watch on the heartbeat, which tells of machines without a Node.
const HEARTBEAT_PAUSE: Duration = Duration::from_secs(5);

struct Screen<'a> {
    printer: &'a Printer<'a>,
    wanted: &'a Wanted<'a>,
    controllers: Controllers,
    shown: Lines,
    /// To tell from a new list which objects went unnoticed.
    uids: BTreeMap<Key, String>,
    is_down: bool,
}

pub async fn follow(
    printer: &Printer<'_>,
    wanted: &Wanted<'_>,
    controllers: Controllers,
    shown: Lines,
) -> anyhow::Result<()> {
    let session = printer.session;
    let screen = RefCell::new(Screen { printer, wanted, controllers, shown, uids: BTreeMap::new(), is_down: false });
    let (stop, failure) = (Notify::new(), RefCell::new(None));
    let check = |outcome: anyhow::Result<()>| {
        if outcome.is_err() || session.terminal.is_closed() {
            failure.replace_with(|first| first.take().or(outcome.err()));
            stop.notify_one();
        }
    };
    let resource = wanted.resource(session);
    let objects = api::watch(&session.scope.api, &resource, |change| check(screen.borrow_mut().take_in(&change)));
    let heartbeats = async || -> Infallible {
        loop {
            tokio::time::sleep(HEARTBEAT_PAUSE).await;
            // The watch tells of an outage.
            if let Ok(controllers) = session.controllers_if_readable().await {
                check(screen.borrow_mut().hear(controllers));
            }
        }
    };
    tokio::select! {
        never = objects => match never {},
        never = heartbeats() => match never {},
        () = stop.notified() => failure.take().map_or(Ok(()), Err),
    }
}

impl Screen<'_> {
    fn take_in(&mut self, change: &Change) -> anyhow::Result<()> {
        let scope = &self.printer.session.scope;
        match change {
            Change::Seen(text) => {
                let Ok(seen) = scope.read(text) else { return Ok(()) };
                let key = key(&Item::plain(&seen));
                self.uids.insert(key.clone(), seen.meta.uid.clone());
                match self.wanted.item(&seen, &self.controllers) {
                    Some(item) => self.show(&item)?,
                    None => self.remove(&key, "none")?,
                }
            }
            Change::Gone(text) => {
                let Ok(seen) = scope.read(text) else { return Ok(()) };
                self.uids.remove(&key(&Item::plain(&seen)));
                self.remove(&key(&Item::plain(&seen)), "gone")?;
            }
            Change::Listed { uids, .. } => {
                self.uids.retain(|_, uid| uids.contains(uid));
                let own = self.shown.keys().filter(|(.., kind)| *kind == scope.carrier.name());
                let gone: Vec<Key> = own.filter(|key| !self.uids.contains_key(key)).cloned().collect();
                gone.iter().try_for_each(|key| self.remove(key, "gone"))?;
            }
            Change::Down(error) if matches!(error.code(), Some(401 | 403)) => return Err(scope.explain(error)),
            Change::Down(error) if !std::mem::replace(&mut self.is_down, true) => {
                print_to_stderr(&format!("The watch is interrupted, and will go on: {}", scope.explain(error)));
            }
            Change::Down(_) | Change::Rewound => {}
            Change::Up => self.is_down = false,
        }
        Ok(())
    }

    fn hear(&mut self, controllers: Controllers) -> anyhow::Result<()> {
        self.controllers = controllers;
        let machines = self.wanted.machines(&self.controllers, &self.shown);
        let others = self.shown.keys().filter(|(.., kind)| *kind != self.printer.session.scope.carrier.name());
        let over: Vec<Key> = others.filter(|key| !machines.contains_key(key)).cloned().collect();
        over.iter().try_for_each(|key| self.remove(key, "none"))?;
        machines.values().try_for_each(|item| self.show(item))
    }

    fn show(&mut self, item: &Item) -> anyhow::Result<()> {
        let before = self.shown.insert(key(item), item.clone());
        if before.as_ref() == Some(item) { Ok(()) } else { self.printer.one(item, &self.shown) }
    }

    fn remove(&mut self, key: &Key, state: &'static str) -> anyhow::Result<()> {
        let Some(Item { kind, namespace, name, machine, pool, .. }) = self.shown.remove(key) else { return Ok(()) };
        self.printer.one(&Item { kind, namespace, name, machine, pool, state, ..Item::default() }, &self.shown)
    }
}
