//! Which objects a list shows.

use super::item::{Item, Lines, key};
use crate::{
    api::Resource,
    plugin::{
        controllers::Controllers,
        names::{Named, suggestion},
        scope,
        seen::Seen,
        session::Session,
        terminal::{Output, print_to_stderr},
    },
};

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
    pub names: Vec<Named>,
    /// Only the nodes that match this label selector
    #[arg(long, short = 'l', value_parser = scope::selector)]
    pub selector: Option<String>,
    /// Only the nodes of this pool
    #[arg(long, value_parser = scope::pool)]
    pool: Option<String>,
    /// Only this owner's holds and requests
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    #[command(flatten)]
    pub output: Output,
    /// Then print each change
    #[arg(long, short)]
    pub watch: bool,
}

pub struct Wanted<'a> {
    pub names: Vec<&'a str>,
    pub options: &'a Options,
}

impl Wanted<'_> {
    pub fn resource(&self, session: &Session) -> Resource {
        let selected = session.scope.selected(self.options.selector.as_deref());
        if let [name] = self.names[..] { selected.named(name) } else { selected }
    }

    pub fn item(&self, seen: &Seen, controllers: &Controllers) -> Option<Item> {
        let item = match self.names[..] {
            [] => Item::of(seen)?,
            _ if self.names.contains(&&*seen.meta.name) => Item::of(seen).unwrap_or_else(|| Item::plain(seen)),
            _ => return None,
        };
        let pool = controllers.pool_of(seen).map(str::to_owned);
        let fits = |wanted: &Option<String>, value: &Option<String>| wanted.is_none() || wanted == value;
        (fits(&self.options.pool, &pool) && fits(&self.options.owner, &item.owner)).then_some(Item { pool, ..item })
    }

    /// The machines without a Node. No selector matches one, and a Node may have come since the controller spoke.
    pub fn machines(&self, controllers: &Controllers, shown: &Lines) -> Lines {
        let has_node = |item: &Item| shown.values().any(|it| it.kind != item.kind && it.machine == item.machine);
        let machines = controllers.machines().into_iter().filter(|_| self.options.selector.is_none());
        let items = machines.filter_map(|machine| self.item(&machine, controllers)).filter(|item| !has_node(item));
        items.map(|item| (key(&item), item)).collect()
    }

    /// An empty list would read as "nothing is held there".
    pub fn warn_of_unknown_pool(&self, controllers: &Controllers) {
        let overviews = controllers.overviews();
        let is_complete = !overviews.is_empty() && overviews.iter().all(|overview| overview.pools_omitted == 0);
        let known = || overviews.iter().flat_map(|overview| &overview.pools).map(|pool| pool.name.as_str());
        if let Some(pool) = self.options.pool.as_ref().filter(|pool| is_complete && known().all(|it| it != *pool)) {
            print_to_stderr(&format!("There is no pool {pool}.{}", suggestion(pool, known())));
        }
    }
}
