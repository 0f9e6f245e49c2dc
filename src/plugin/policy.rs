//! `kubectl preserve policy`.

use anyhow::{bail, ensure};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;

use super::{
    names::suggestion,
    scope,
    session::Session,
    terminal::{Format, Items, Output, print_to_stderr, row},
};
use crate::{
    heartbeat::Heartbeat,
    hold::Carrier,
    policy::{InForce, Overview, PoolOverview, RESOURCE},
};

const EXAMPLES: &str = "\
Examples:
  # Every setting of each pool, where it comes from, and what is left of each limit
  kubectl preserve policy
  kubectl preserve policy gpu -o yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Only this pool
    #[arg(value_name = "POOL", value_parser = pool_name)]
    name: Option<String>,
    /// The same
    #[arg(long, value_parser = pool_name, conflicts_with = "name")]
    pool: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// Also as `-o name` prints it.
fn pool_name(text: &str) -> anyhow::Result<String> {
    scope::pool(text.strip_prefix("pool/").unwrap_or(text))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a> {
    name: &'a str,
    controller: &'a str,
    /// When the controller said so.
    as_of: Timestamp,
    holds: u32,
    settings: Vec<InForce<'a>>,
    problems: &'a [String],
}

impl<'a> Item<'a> {
    fn of(heartbeat: &'a Heartbeat, overview: &'a Overview, pool: &'a PoolOverview) -> Self {
        let PoolOverview { name, holds, problems, .. } = pool;
        let (controller, settings) = (&heartbeat.controller, overview.settings_of(pool));
        Self { name, controller, as_of: heartbeat.at, holds: *holds, settings, problems }
    }

    fn rows(&self, is_wide: bool) -> impl Iterator<Item = Vec<String>> {
        self.settings.iter().map(move |InForce { key, value, source, used, free }| {
            let [used, free] = [used, free].map(|amount| amount.as_deref().unwrap_or_default());
            let mut cells = row([self.name, key, value, used, free, source]);
            cells.extend(is_wide.then(|| self.controller.to_owned()));
            cells
        })
    }
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    ensure!(session.scope.carrier == Carrier::Node, "policy looks at the cluster with the nodes. Leave out --machine");
    let controllers = session.controllers().await.map_err(|error| session.scope.explain(&error))?;
    ensure!(
        !controllers.overviews().is_empty(),
        "no controller has reported its pools in the namespace {}. `kubectl preserve doctor` tells whether one runs",
        session.case_namespace
    );
    let telling = controllers.all.iter().filter_map(|heartbeat| Some((heartbeat, heartbeat.overview.as_ref()?)));
    let items = telling.flat_map(|(beat, overview)| overview.pools.iter().map(move |it| Item::of(beat, overview, it)));
    let mut items: Vec<Item> = items.collect();
    items.sort_by_key(|item| (item.name, item.controller));

    let omitted: usize = controllers.overviews().iter().map(|overview| overview.pools_omitted).sum();
    let omitted = (omitted > 0).then(|| format!("The heartbeat has no room for {omitted} more pool(s)."));
    let wanted = options.name.as_ref().or(options.pool.as_ref());
    if let Some(wanted) = wanted {
        let hint = suggestion(wanted, items.iter().map(|item| item.name));
        items.retain(|item| item.name == wanted);
        if items.is_empty() {
            bail!("found no pool {wanted}.{}", omitted.map_or(hint, |omitted| format!(" {omitted}")));
        }
    } else if let Some(omitted) = omitted {
        print_to_stderr(&omitted);
    }
    controllers.warn_of_silence("The settings and slots are");

    let in_vain = controllers.overviews().into_iter().flat_map(|overview| overview.problems.iter().cloned());
    for problem in in_vain.chain(session.unserved_policies(&controllers.all).await) {
        print_to_stderr(&format!("Warning: {problem}"));
    }
    let terminal = &session.terminal;
    match (options.output.format, &*items) {
        (Some(format @ (Format::Json | Format::Yaml)), [item]) if wanted.is_some() => terminal.data(format, item)?,
        (Some(format @ (Format::Json | Format::Yaml)), _) => terminal.data(format, &Items { items })?,
        (Some(Format::Name), _) => items.iter().for_each(|item| terminal.line(&format!("pool/{}", item.name))),
        (_, []) => print_to_stderr("There are no pools."),
        _ => print_table(session, &items, &options.output),
    }
    Ok(())
}

fn print_table(session: &Session, items: &[Item], output: &Output) {
    let is_name_shared = items.windows(2).any(|pair| pair[0].name == pair[1].name);
    let is_wide = output.format == Some(Format::Wide) || is_name_shared;
    let mut header = row(["POOL", "SETTING", "VALUE", "USED", "FREE", "SOURCE"]);
    header.extend(is_wide.then(|| "CONTROLLER".into()));
    let rows = items.iter().flat_map(|item| item.rows(is_wide));
    session.terminal.listing(output, &[header].into_iter().chain(rows).collect::<Vec<_>>());
    for item in items {
        for problem in item.problems {
            print_to_stderr(&format!("Warning for the pool {}: {problem}", item.name));
        }
    }
}

impl Session {
    /// Says of each policy that none of these controllers reads that it has no effect.
    pub async fn unserved_policies(&self, controllers: &[Heartbeat]) -> Vec<String> {
        let served: BTreeSet<&str> = controllers.iter().map(|heartbeat| heartbeat.namespace.as_str()).collect();
        let places = served.iter().copied().collect::<Vec<_>>().join(" or ");
        let mut found = Vec::new();
        let examine = |text: &str| {
            let policy: Value = serde_json::from_str(text).unwrap_or_default();
            let [namespace, name] =
                ["namespace", "name"].map(|key| policy["metadata"][key].as_str().unwrap_or_default());
            // One with a status has a controller whose nodes are in another cluster.
            if !served.contains(namespace) && policy["status"].is_null() {
                found.push(format!("the policy {namespace}/{name} has no effect, because policies are read only in the namespace {places}. Move it there"));
            }
        };
        // Not everybody may list them, and a Gardener shoot has none.
        let _ = self.scope.api.list(&RESOURCE, examine).await;
        found
    }
}
