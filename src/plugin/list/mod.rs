//! `kubectl preserve list`.

mod item;
mod print;
mod wanted;
mod watch;

pub use self::{item::Item, wanted::Options};
use self::{
    item::{Lines, key},
    print::Printer,
    wanted::Wanted,
};
use super::{controllers::Controllers, session::Session, terminal::print_to_stderr};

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
