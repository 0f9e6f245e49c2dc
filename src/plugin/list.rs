//! `kubectl preserve list`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Notify;

use super::{
    Session,
    clock::{self, brief},
    scope::{self, Seen},
    status,
    terminal::{self, Format, clipped, print_to_stderr, row},
};
use crate::{
    api::{self, Change},
    hold::{Carrier, Length, Refusal, State, Stored, Trigger},
};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve list
  kubectl preserve list -l pool=gpu -o wide --watch";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Only the nodes that match this label selector
    #[arg(long, short = 'l', value_parser = scope::selector)]
    selector: Option<String>,
    /// The form of the output
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    /// Then print each change
    #[arg(long, short)]
    watch: bool,
}

/// One line of the list, and one item of its JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub name: String,
    pub machine: Option<String>,
    pub pool: Option<String>,
    pub state: &'static str,
    pub trigger: Option<&'static str>,
    pub condition: Option<&'static str>,
    pub detached: bool,
    pub drain: Option<&'static str>,
    pub start: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub owner: Option<String>,
    pub reason: Option<String>,
    pub refusal: Option<&'static str>,
    pub warnings: Vec<String>,
}

impl Item {
    /// `None` for an object that is neither held nor asked about.
    pub fn of(seen: &Seen) -> Option<Self> {
        let (name, request) = (seen.meta.name.to_string(), seen.effective());
        if let Stored::Unreadable(why) = &seen.stored {
            return Some(Self { name, state: "unreadable", warnings: vec![why.clone()], ..Self::default() });
        }
        let shown = seen.record().filter(|record| match record.state {
            State::Idle => false,
            State::LetGo { .. } => record.refusal().is_some(),
            _ => true,
        });
        let Some(record) = shown else {
            // The pool may keep a request on a node after its hold has ended.
            let trigger = request.trigger().filter(|_| seen.record().is_none());
            let (owner, reason) = (request.owner, request.reason);
            return trigger.map(|trigger| Self {
                name,
                state: if seen.has_no_machine() { "refused" } else { "pending" },
                refusal: seen.has_no_machine().then(|| Refusal::NoMachine.name()),
                trigger: Some(trigger.name()),
                owner,
                reason,
                ..Self::default()
            });
        };
        let hold = record.hold();
        Some(Self {
            name,
            machine: Some(record.machine.clone()),
            pool: Some(record.pool.clone()),
            state: if record.refusal().is_some() { "refused" } else { record.state.name() },
            trigger: hold.map(|hold| hold.trigger).or(record.requests.trigger_if_failed()).map(Trigger::name),
            condition: hold.map(|hold| hold.condition.name()),
            detached: record.placement.is_outside(),
            drain: hold.and_then(|hold| hold.condition.drain()).map(crate::hold::Drain::name),
            start: hold.map(|hold| hold.start),
            deadline: hold.map(|hold| hold.deadline),
            owner: record.requests.owner().map(Into::into),
            reason: record.requests.reason().map(Into::into),
            refusal: record.refusal().map(Refusal::name),
            warnings: status::warnings(seen).collect(),
        })
    }

    /// The state, with what matters most about it.
    fn summary(&self) -> String {
        let detail = self.refusal.or(self.condition.filter(|condition| *condition != "healthy"));
        [self.state].into_iter().chain(detail).collect::<Vec<_>>().join(",")
    }
}

#[derive(Serialize)]
pub struct Items<T> {
    pub items: Vec<T>,
}

struct Printer<'a> {
    session: &'a Session,
    format: Option<Format>,
}

impl Printer<'_> {
    fn table<'a>(&self, items: impl Iterator<Item = &'a Item>) -> String {
        let (is_wide, now) = (self.format == Some(Format::Wide), clock::now());
        let first = if self.session.scope.carrier == Carrier::Node { "NODE" } else { "MACHINE" };
        let mut header = row([first, "POOL", "STATE", "TRIGGER", "LEFT", "OWNER"]);
        header.extend(row(["UNTIL", "DETACHED", "DRAIN", "MACHINE"]).into_iter().filter(|_| is_wide));
        header.push("REASON".into());
        let rows = items.map(|item| {
            let text = |text: &Option<String>| text.clone().unwrap_or_default();
            let left =
                item.deadline.map(|end| if end < now { "overdue".into() } else { brief(Length::between(now, end)) });
            let fit = |cell: String| if is_wide { cell } else { clipped(&cell) };
            let (trigger, owner) = (item.trigger.unwrap_or_default(), fit(text(&item.owner)));
            let mut cells = row([&item.name, &text(&item.pool), &item.summary(), trigger, &text(&left), &owner]);
            if is_wide {
                let until = text(&item.deadline.map(|end| self.session.clock.show(end)));
                let detached = if item.detached { "yes" } else { "no" };
                cells.extend(row([&until, detached, item.drain.unwrap_or_default(), &text(&item.machine)]));
            }
            cells.extend(row([&fit(text(&item.reason))]));
            cells
        });
        terminal::table(0, &[header].into_iter().chain(rows).collect::<Vec<_>>())
    }

    /// Prints one item. Its line is aligned with those of `others`.
    fn one(&self, item: &Item, others: &BTreeMap<String, Item>) -> anyhow::Result<()> {
        let terminal = &self.session.terminal;
        match self.format {
            Some(Format::Name) => terminal.line(&format!("{}/{}", self.session.scope.carrier.name(), item.name)),
            Some(format @ (Format::Json | Format::Yaml)) => {
                terminal.raw(if format == Format::Yaml { "---\n" } else { "" });
                terminal.data(format, item)?;
            }
            _ => terminal.line(self.table(others.values().chain([item])).lines().last().unwrap_or_default()),
        }
        Ok(())
    }
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let all = session.scope.list(options.selector.as_deref()).await?;
    let items: BTreeMap<_, _> = all.iter().filter_map(Item::of).map(|item| (item.name.clone(), item)).collect();
    let printer = Printer { session, format: options.output };
    match options.output {
        Some(format @ (Format::Json | Format::Yaml)) if !options.watch => {
            session.terminal.data(format, &Items { items: items.values().collect() })?;
        }
        None | Some(Format::Wide) if items.is_empty() && !options.watch => {
            print_to_stderr(&format!(
                "No {}{} is held or asked about.",
                session.scope.carrier.name(),
                session.scope.place()
            ));
        }
        None | Some(Format::Wide) => session.terminal.raw(&printer.table(items.values())),
        _ => items.values().try_for_each(|item| printer.one(item, &items))?,
    }
    if options.watch { watch(&printer, options, items).await } else { Ok(()) }
}

async fn watch(printer: &Printer<'_>, options: &Options, mut shown: BTreeMap<String, Item>) -> anyhow::Result<()> {
    let Session { scope, terminal, .. } = printer.session;
    let (stop, mut failure, mut is_down) = (Notify::new(), None, false);
    // Those that a new list has not named yet.
    let mut uids = BTreeMap::new();
    let resource = scope.selected(options.selector.as_deref());
    let follow = api::watch(&scope.api, &resource, |change| {
        let mut changes = Vec::new();
        match change {
            Change::Seen(text) => changes.extend(scope.read(text).map(|seen| {
                uids.insert(seen.meta.name.to_string(), seen.meta.uid.clone());
                (seen.meta.name.to_string(), Item::of(&seen).ok_or("none"))
            })),
            Change::Gone(text) => {
                changes.extend(scope.read(text).map(|seen| (seen.meta.name.to_string(), Err("gone"))));
            }
            Change::Listed { uids: listed, .. } => {
                uids.retain(|_, uid| listed.contains(uid));
                changes.extend(
                    shown.keys().filter(|name| !uids.contains_key(*name)).map(|name| (name.clone(), Err("gone"))),
                );
            }
            Change::Down(error) if matches!(error.code(), Some(401 | 403)) => failure = Some(scope.explain(error)),
            Change::Down(error) if !std::mem::replace(&mut is_down, true) => {
                print_to_stderr(&format!("The watch is interrupted, and will go on: {}", scope.explain(error)));
            }
            Change::Down(_) | Change::Rewound => {}
            Change::Up => is_down = false,
        }
        for (name, item) in changes {
            let news = match item {
                Ok(item) => (shown.insert(name, item.clone()).as_ref() != Some(&item)).then_some(item),
                Err(state) => shown.remove(&name).map(|last| Item {
                    name,
                    state,
                    machine: last.machine,
                    pool: last.pool,
                    ..Item::default()
                }),
            };
            failure = failure.take().or(news.and_then(|item| printer.one(&item, &shown).err()));
        }
        if failure.is_some() || terminal.is_closed() {
            stop.notify_one();
        }
    });
    tokio::select! {
        never = follow => match never {},
        () = stop.notified() => {}
    }
    failure.map_or(Ok(()), Err)
}
