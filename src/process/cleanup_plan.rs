//! What a cleanup would do, and what it has left to do.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};

use crate::{
    base::printable,
    hold::{Hold, Lifecycle, NodeWatch, State, Status, Stored, keys},
    index::Index,
    model::Machine,
};

/// One line for each machine that a cleanup would destroy.
pub fn doomed(index: &Index) -> String {
    let line = |machine: &Machine| {
        let record = machine.record.record().filter(|_| !machine.meta.is_deleting())?;
        let is_kept = machine.is_asked_for() || record.placement.is_outside();
        let fate = Some(machine.fate(index.fleet().node_of(machine))).filter(|fate| is_kept && fate.destroys_vm())?;
        let owner = record.owner().map(|owner| format!(", held by \"{}\"", printable(owner)));
        let pool = printable(&index.cache().pool_of(machine));
        let details: String = record
            .hold()
            .into_iter()
            .flat_map(Hold::at_stake)
            .flat_map(|it| ["    ".into(), it, "\n".into()])
            .collect();
        Some(format!("  {} (pool {pool}{}): {fate}\n{details}", machine.meta.name, owner.unwrap_or_default()))
    };
    index.fleet().machines().filter_map(line).collect::<BTreeSet<_>>().into_iter().collect()
}

/// What a cleanup would do, as lines of text.
pub fn describe(index: &Index, cluster: &str, may_destroy: bool) -> anyhow::Result<String> {
    let doomed = doomed(index);
    ensure!(index.circumstances.nodes != NodeWatch::NeverListed, "the nodes cannot be listed. Nothing was changed");
    if index.fleet().cluster.lifecycle == Lifecycle::Moving {
        bail!(
            "the cluster is paused or is moving to another control plane, and takes its holds with it. Nothing was changed"
        );
    }
    let mut machines: Vec<&Machine> =
        index.fleet().machines().filter(|machine| machine.record != Stored::Nothing).collect();
    machines.sort_by_key(|machine| &machine.meta.name);
    for machine in &machines {
        let name = &machine.meta.name;
        if let (Stored::Unreadable(why), _) | (_, Status::Unreadable(why)) = (&machine.record, &machine.status) {
            bail!("cannot clean up the machine {name}, because {}. Nothing was changed", printable(why));
        }
    }
    if !doomed.is_empty() && !may_destroy {
        bail!(
            "in {cluster}, cleanup would destroy these machines:\n{doomed}Nothing was changed. Release them with `kubectl preserve release`, or run cleanup with --yes"
        );
    }
    let holds = machines.iter().filter(|machine| machine.is_held()).count();
    let destroys = if doomed.is_empty() { "no machine.\n".into() } else { format!("these machines:\n{doomed}") };
    Ok(format!("Cleanup ends {holds} hold(s), and destroys {destroys}"))
}

/// The objects that still show something of ours.
pub fn leftovers(index: &Index) -> Vec<String> {
    // A verdict is what lets a failed machine go, and it goes with the machine.
    let is_clean = |stored: &Stored, awaits_deletion: bool| match stored.record() {
        Some(record) => {
            awaits_deletion && matches!(record.state, State::LetGo { .. }) && !record.placement.is_outside()
        }
        None => true,
    };
    let is_going = |machine: &Machine| machine.meta.is_deleting() || matches!(machine.status, Status::Failed { .. });
    let machines = index.fleet().machines().filter(|machine| !is_clean(&machine.record, is_going(machine)));
    let nodes = index.fleet().nodes.values().filter(|node| {
        let is_ours = node.record.record().is_some_and(|copy| copy.namespace == index.circumstances.namespace);
        let has_answer = node.record == Stored::Nothing && node.meta.annotations.get(keys::STATE) == Some("refused");
        has_answer
            || node.meta.labels.get(keys::COLLECTOR) == Some(&index.circumstances.capturing.label)
            || (is_ours && !is_clean(&node.record, index.fleet().machine_of(&node.meta.name).is_some_and(is_going)))
    });
    let machines = machines.map(|machine| format!("machine {}", machine.meta.name));
    machines.chain(nodes.map(|node| format!("node {}", node.meta.name))).collect()
}
