//! The objects that a command line chooses: by name, by label or by pool.

use anyhow::{bail, ensure};
use clap::{ArgMatches, error::ErrorKind};
use futures::{StreamExt, stream};

use super::{
    names::{self, Named},
    scope::{PARALLEL, pool, selector},
    seen::Seen,
    session::Session,
    terminal::print_to_stderr,
};

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Choice {
    /// The nodes, as NAME, node/NAME or machine/NAME
    #[arg(value_name = "NODE", value_parser = Named::read)]
    pub names: Vec<Named>,
    /// The nodes that match this label selector
    #[arg(long, short = 'l', value_parser = selector)]
    pub selector: Option<String>,
    /// The nodes of this pool
    #[arg(long, value_parser = pool)]
    pub pool: Option<String>,
}

impl Choice {
    /// Whether it names no object, and so takes in those that the command has nothing to do with.
    pub fn is_wholesale(&self) -> bool {
        self.selector.is_some() || self.pool.is_some()
    }

    /// Whether it is one name, for which kubectl prints an object and not a list.
    pub fn is_single(&self) -> bool {
        self.names.iter().filter(|named| named.as_resource().is_none()).count() == 1
    }
}

/// The words with which a command names objects. A resource's word alone may go with `-l` and `--pool`, as in kubectl.
pub fn words(arguments: &ArgMatches) -> Result<Vec<Named>, clap::Error> {
    let words: Vec<Named> = arguments.try_get_many("names").ok().flatten().into_iter().flatten().cloned().collect();
    let has_name = words.len() > usize::from(words.first().and_then(Named::as_resource).is_some());
    if has_name && ["selector", "pool"].iter().any(|id| arguments.try_contains_id(id).unwrap_or(false)) {
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, "a name cannot be used with --selector or --pool\n"));
    }
    Ok(words)
}

impl Session {
    /// Those of the names that belong to this session's kind of object.
    pub fn names<'a>(&self, words: &'a [Named]) -> Vec<&'a str> {
        names::of_carrier(words, self.carrier, self.usual_carrier)
    }

    /// The chosen objects. A name that is wrong is reported, and does not stop the others.
    pub async fn choose(&self, choice: &Choice) -> anyhow::Result<Vec<Seen>> {
        let kind = self.scope.carrier.name();
        ensure!(!self.scope.spans_namespaces, "only list looks into every namespace: use -n in place of -A");
        if choice.is_wholesale() {
            let all = self.scope.list(choice.selector.as_deref()).await?;
            if let Some(selector) = &choice.selector {
                ensure!(!all.is_empty(), "no {kind}{} matches {selector}", self.scope.place());
            }
            return if let Some(pool) = &choice.pool { self.of_pool(all, pool).await } else { Ok(all) };
        }
        let names = self.names(&choice.names);
        ensure!(!names.is_empty(), "which {kind}? Add its name, -l or --pool");
        let found: Vec<_> = stream::iter(names).map(|name| self.find(name)).buffered(PARALLEL).collect().await;
        Ok(found.into_iter().filter_map(|seen| seen.inspect_err(|error| self.terminal.fail(error)).ok()).collect())
    }

    /// [`Session::choose`] for a command that needs a hold. Only an object that is named is an error without one.
    pub async fn choose_held(&self, choice: &Choice) -> anyhow::Result<Vec<Seen>> {
        let mut all = self.choose(choice).await?;
        if choice.is_wholesale() {
            all.retain(|seen| seen.hold().is_some());
            ensure!(!all.is_empty(), "none of them is held");
        }
        Ok(all)
    }

    async fn find(&self, name: &str) -> anyhow::Result<Seen> {
        match self.look_for(name).await? {
            Some(seen) => Ok(seen),
            None => Err(self.scope.not_found(name).await),
        }
    }

    /// An object that the user has named. A Machine without a Node can be looked at from the cluster with the Nodes.
    pub async fn look_for(&self, name: &str) -> anyhow::Result<Option<Seen>> {
        if let Some(seen) = self.scope.get(name).await? {
            return Ok(Some(seen));
        }
        let controllers = self.controllers_if_readable().await.unwrap_or_default();
        let machine = controllers.machines().into_iter().find(|machine| *machine.meta.name == *name);
        Ok(machine.inspect(|_| controllers.warn_of_silence("Machines without a Node are")))
    }

    async fn of_pool(&self, mut all: Vec<Seen>, pool: &str) -> anyhow::Result<Vec<Seen>> {
        let controllers = self.controllers_if_readable().await?;
        for machine in controllers.machines().iter().filter(|it| controllers.pool_of(it) == Some(pool)) {
            print_to_stderr(&format!("{machine} is left out: it has no Node, so it takes --machine."));
        }
        let hint = names::suggestion(pool, all.iter().filter_map(|seen| controllers.pool_of(seen)));
        all.retain(|seen| controllers.pool_of(seen) == Some(pool));
        if all.is_empty() {
            let hint = if hint.is_empty() { " `kubectl preserve policy` lists the pools" } else { &hint };
            bail!("found no {}{} in the pool {pool}.{hint}", self.scope.carrier.name(), self.scope.place());
        }
        Ok(all)
    }
}
