//! `kubectl preserve list`.

mod item;
mod print;
mod watch;

use std::collections::BTreeMap;

pub use self::item::Item;
use self::print::Printer;
use super::{
    controllers::Controllers,
    names::{Named, suggestion},
    scope,
    seen::Seen,
    session::Session,
    terminal::{Output, print_to_stderr},
};
use crate::api::Resource;

const EXAMPLES: &str = "\
Examples:
  kubectl preserve list
  kubectl preserve list --pool gpu -o wide --watch
  kubectl preserve get node-7 -o yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Only these, whether they are held or not
    #[arg(value_name = "NODE", value_parser = Named::read)]
    names: Vec<Named>,
    /// Only the nodes that match this label selector
    #[arg(long, short = 'l', value_parser = scope::selector)]
    selector: Option<String>,
    /// Only the nodes of this pool
    #[arg(long, value_parser = scope::pool)]
    pool: Option<String>,
    #[command(flatten)]
    output: Output,
    /// Then print each change
    #[arg(long, short)]
    watch: bool,
}

/// What tells one line from the others, and orders them.
type Key = (Option<String>, String, &'static str);
type Lines = BTreeMap<Key, Item>;

fn key(item: &Item) -> Key {
    (item.namespace.clone(), item.name.clone(), item.kind)
}

/// What the user wants to see.
struct Wanted<'a> {
    names: Vec<&'a str>,
    options: &'a Options,
}

impl Wanted<'_> {
    fn resource(&self, session: &Session) -> Resource {
        let selected = session.scope.selected(self.options.selector.as_deref());
        if let [name] = self.names[..] { selected.named(name) } else { selected }
    }

    fn item(&self, seen: &Seen, controllers: &Controllers) -> Option<Item> {
        let item = match self.names[..] {
            [] => Item::of(seen)?,
            _ if self.names.contains(&&*seen.meta.name) => Item::of(seen).unwrap_or_else(|| Item::plain(seen)),
            _ => return None,
        };
        let pool = controllers.pool_of(seen).map(str::to_owned);
        (self.options.pool.is_none() || self.options.pool == pool).then_some(Item { pool, ..item })
    }

    /// The machines without a Node. No selector matches one, and a Node may have come since the controller spoke.
    fn machines(&self, controllers: &Controllers, shown: &Lines) -> Lines {
        let has_node = |item: &Item| shown.values().any(|it| it.kind != item.kind && it.machine == item.machine);
        let machines = controllers.machines().into_iter().filter(|_| self.options.selector.is_none());
        let items = machines.filter_map(|machine| self.item(&machine, controllers)).filter(|item| !has_node(item));
        items.map(|item| (key(&item), item)).collect()
    }

    /// An empty list would read as "nothing is held there".
    fn warn_of_unknown_pool(&self, controllers: &Controllers) {
        let overviews = controllers.overviews();
        let is_complete = !overviews.is_empty() && overviews.iter().all(|overview| overview.pools_omitted == 0);
        let known = || overviews.iter().flat_map(|overview| &overview.pools).map(|pool| pool.name.as_str());
        if let Some(pool) = self.options.pool.as_ref().filter(|pool| is_complete && known().all(|it| it != *pool)) {
            print_to_stderr(&format!("There is no pool {pool}.{}", suggestion(pool, known())));
        }
    }
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let wanted = Wanted { names: session.names(&options.names), options };
    let resource = wanted.resource(session);
    let (all, controllers) = tokio::try_join!(session.scope.list_of(&resource), session.controllers_if_readable())?;
    let items = all.iter().filter_map(|seen| wanted.item(seen, &controllers));
    let mut lines: Lines = items.map(|item| (key(&item), item)).collect();
    let machines = wanted.machines(&controllers, &lines);
    if !machines.is_empty() {
        controllers.warn_of_silence("Machines without a Node are");
    }
    lines.extend(machines);
    if wanted.names.is_empty() && options.selector.is_none() {
        warn_of_unseen(&controllers);
    }
    wanted.warn_of_unknown_pool(&controllers);
    let exists = |name: &str| all.iter().any(|it| *it.meta.name == *name) || lines.values().any(|it| it.name == name);
    for name in wanted.names.iter().filter(|name| !exists(name)) {
        session.terminal.fail(&session.scope.not_found(name).await);
    }

    let printer = Printer { session, output: &options.output };
    if options.watch {
        printer.each(&lines)?;
        return watch::follow(&printer, &wanted, controllers, lines).await;
    }
    match wanted.names.len() {
        1.. if lines.is_empty() => Ok(()),
        1 if lines.len() == 1 => printer.single(&lines),
        _ => printer.all(&lines),
    }
}

fn warn_of_unseen(controllers: &Controllers) {
    let omitted: usize = controllers.overviews().iter().map(|overview| overview.machines_omitted).sum();
    if omitted > 0 {
        print_to_stderr(&format!("{omitted} more machine(s) without a Node are shown only with --machine."));
    }
    if controllers.is_hidden {
        print_to_stderr("Machines without a Node are not shown, since you may not read the controller's heartbeat.");
    }
}
