//! What users, machines and the clock can do to a pool.

use std::rc::Rc;

use super::{Dice, World, cluster::Host};
use crate::hold::{
    Cordon, FailureCondition, Length, Lifecycle, PeerStamp, Settings, Slot, State, Values, Vm, keys,
    tests::{
        fixture::{On, budget, length},
        objects::{Meta, NO_SCALE_DOWN, PRIORITY, Style},
    },
};

/// A node condition that a policy can count as a failure.
pub const PROBLEM: &str = "KernelDeadlock";

#[derive(Clone, Copy, Debug)]
pub enum Event {
    To(usize, Incident),
    Wait(&'static str),
    ClockStepsBack(&'static str),
    Rollout,
    Scale(usize),
    Pin(Option<&'static str>),
    NextVmIsBroken,
    Enter(Lifecycle),
    Set { policy: usize, setting: Setting },
}

/// What can happen to one machine.
#[derive(Clone, Copy, Debug)]
pub enum Incident {
    Annotate(On, &'static str, Option<&'static str>),
    Until(On, &'static str),
    Sicken,
    Fail,
    Heal,
    Problem(bool),
    Cordon(Cordon),
    NodeVanishes,
    VmVanishes,
    DeleteMachine,
    DeleteNode,
    AutoscalerChooses,
    TheirPriority(Option<&'static str>),
    TheirProtection(bool),
    TaintGoesMissing,
    RecordGoesMissing,
    PeerDeadlineEdited(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Setting {
    Timeout(&'static str),
    MaxTimeout(&'static str),
    Count(u32),
    CordonCount(u32),
    Replacements(u32),
    Cpus(u64),
    Grace(&'static str),
    WatchProblem,
    Paused(bool),
    Frozen(bool),
    Deleted,
}

const LENGTHS: [&str; 5] = ["1m", "20m", "2h", "10h", "30d"];

pub fn setting(dice: &mut Dice) -> Event {
    let setting = match dice.below(16) {
        0 | 1 => Setting::Timeout(dice.pick(&LENGTHS)),
        2 => Setting::MaxTimeout(dice.pick(&LENGTHS)),
        3..=5 => Setting::Count(dice.pick(&[0, 1, 1, 2])),
        6 | 7 => Setting::CordonCount(dice.pick(&[0, 1, 1, 2])),
        8 | 9 => Setting::Replacements(dice.pick(&[0, 1])),
        10 => Setting::Cpus(dice.pick(&[0, 4, 8])),
        11 => dice.pick(&[Setting::Grace("0s"), Setting::Grace("1h"), Setting::WatchProblem]),
        12 => Setting::Paused(dice.percent(50)),
        13 | 14 => Setting::Frozen(dice.percent(50)),
        _ => Setting::Deleted,
    };
    Event::Set { policy: dice.below(2), setting }
}

fn incident(dice: &mut Dice) -> Incident {
    use Incident::{Annotate, TheirPriority, TheirProtection};
    let on = dice.pick(&[On::Node, On::Node, On::Machine]);
    let key = dice.pick(&[keys::PRESERVE, keys::PRESERVE, keys::PRESERVE_SHARED]);
    match dice.below(40) {
        0..=7 => Annotate(on, key, Some(dice.pick(&["now", "when-failed"]))),
        8..=11 => Annotate(on, key, dice.pick(&[None, None, Some("false"), Some("typo")])),
        12 | 13 => Annotate(on, keys::FOR, dice.pick(&[None, Some("typo"), Some("20m"), Some("5h"), Some("30d")])),
        14 => Incident::Until(on, dice.pick(&["0s", "20m", "100h"])),
        15 => dice.pick(&[Annotate(on, keys::DRAIN, Some("never")), Annotate(on, keys::OWNER, Some("ann"))]),
        16 | 17 => Incident::Sicken,
        18..=23 => Incident::Fail,
        24..=28 => Incident::Heal,
        29 => Incident::Problem(dice.percent(60)),
        30..=32 => Incident::Cordon(dice.pick(&[Cordon::ByPerson, Cordon::ByPerson, Cordon::None, Cordon::None])),
        33 => dice.pick(&[Incident::NodeVanishes, Incident::NodeVanishes, Incident::VmVanishes]),
        34 => dice.pick(&[Incident::DeleteMachine, Incident::DeleteNode]),
        35 => dice.pick(&[Incident::AutoscalerChooses, Incident::Cordon(Cordon::ByProgram)]),
        36 => TheirPriority(dice.pick(&[None, Some("1"), Some("5")])),
        37 | 38 => TheirProtection(dice.percent(60)),
        _ => dice.pick(&[Incident::TaintGoesMissing, Incident::RecordGoesMissing, Incident::PeerDeadlineEdited("9h")]),
    }
}

impl World {
    pub(super) fn happen_at_random(&mut self) {
        use Lifecycle::{Deleting, Hibernating, Moving, Running, Uninstalling};
        let hosts = self.cluster.hosts.iter().enumerate();
        let staying: Vec<_> = hosts.filter(|(_, host)| host.staying().is_some()).map(|(index, _)| index).collect();
        let dice = &mut self.dice;
        let event = match dice.below(100) {
            0..=61 if !staying.is_empty() => Event::To(dice.pick(&staying), incident(dice)),
            62..=70 => setting(dice),
            71..=73 => Event::Rollout,
            74..=76 => Event::Scale(dice.below(4)),
            77 => Event::Pin(dice.pick(&[None, Some("now"), Some("when-failed")])),
            78 => dice.pick(&[Event::NextVmIsBroken, Event::ClockStepsBack("1s"), Event::ClockStepsBack("30m")]),
            79 => Event::Enter(dice.pick(&[Moving, Hibernating, Uninstalling, Deleting])),
            80..=82 if self.cluster.lifecycle != Running => Event::Enter(Running),
            _ => Event::Wait(dice.pick(&["1s", "1m", "5m", "10m", "10m", "10m", "1h", "5h", "72h"])),
        };
        self.happen(event);
    }

    pub(super) fn happen(&mut self, event: Event) {
        self.trace(format_args!("{event:?}"));
        let cluster = &mut self.cluster;
        match event {
            Event::To(index, incident) => return self.befall(index, incident),
            Event::Wait(time) => return cluster.now = length(time).after(cluster.now),
            Event::Rollout => return cluster.current_set.push('+'),
            Event::Pin(mode) => return cluster.pin(mode),
            Event::NextVmIsBroken => return cluster.next_vm_works = cluster.style == Style::NodesOnly,
            Event::ClockStepsBack(time) => cluster.now = length(time).before(cluster.now),
            Event::Scale(replicas) => cluster.replicas = replicas,
            Event::Enter(_) if cluster.lifecycle == Lifecycle::Deleting => {}
            Event::Enter(lifecycle) => cluster.lifecycle = lifecycle,
            Event::Set { policy, setting } => {
                let layer = &mut cluster.layers[policy];
                if layer.values == Values::default() {
                    layer.source.created = Some(cluster.now);
                }
                write(&mut layer.values, setting);
                cluster.settings = Rc::new(Settings::merge(&cluster.layers));
                cluster.lowest_limit = cluster.lowest_limit.min(cluster.settings.max_timeout.value);
            }
        }
        cluster.hosts.iter_mut().for_each(|host| host.queued.is_due = true);
    }

    fn befall(&mut self, index: usize, incident: Incident) {
        let (style, now) = (self.cluster.style, self.cluster.now);
        let host = &mut self.cluster.hosts[index];
        let has_machine = style != Style::NodesOnly;
        match incident {
            Incident::Annotate(on, key, value) => change(host, style, on, |meta| meta.annotate(key, value)),
            Incident::Until(on, time) => {
                change(host, style, on, |meta| meta.annotate(keys::UNTIL, Some(&length(time).after(now).to_string())));
            }
            Incident::Sicken | Incident::Fail | Incident::Heal => {
                host.works = matches!(incident, Incident::Heal) && host.staying().is_some_and(|m| m.vm != Vm::Gone);
                self.cluster.run_kubelet(index);
                if matches!(incident, Incident::Fail) {
                    self.cluster.give_up(index);
                }
            }
            Incident::Problem(is) => host.node.change(|node| node.report(PROBLEM, Some(is), now)),
            Incident::Cordon(cordon) => host.node.change(|node| node.cordon = cordon),
            Incident::NodeVanishes if has_machine => {
                (host.works, host.their_protection) = (false, false);
                host.node.replace(None);
            }
            Incident::VmVanishes if has_machine => {
                host.works = false;
                host.machine.change(|machine| machine.vm = Vm::Gone);
            }
            Incident::DeleteMachine => host.delete(style),
            Incident::DeleteNode => host.node.change(|node| node.meta.deleting = true),
            Incident::AutoscalerChooses if host.can_be_scaled_down() => host.node.change(|node| node.doomed = true),
            // Somebody who removes our mark cannot have removed their own, which it covers.
            Incident::TheirPriority(value) if style.has_sets() && (value.is_some() || host.record(style).is_none()) => {
                host.their_priority = value;
                host.machine.change(|machine| machine.meta.annotate(PRIORITY, value));
            }
            Incident::TheirProtection(on) => protect(host, on),
            Incident::TaintGoesMissing => host.node.change(|node| node.meta.set(Slot::Taint(keys::TAINT.into()), None)),
            Incident::RecordGoesMissing if has_machine => self.lose_record(index),
            Incident::PeerDeadlineEdited(time) => host.machine.change(|machine| {
                if let Some(peer) = &mut machine.peer {
                    (peer.deadline, peer.stamp) = (Some(length(time).after(now)), PeerStamp::Edited);
                }
            }),
            _ => {}
        }
    }

    /// Only a hold with a current copy on its Node can come back, and only if the controller is there to see it.
    fn lose_record(&mut self, index: usize) {
        let host = &mut self.cluster.hosts[index];
        let copy = host.node.live.as_ref().and_then(|node| node.meta.record.record());
        if copy.is_some_and(|copy| copy.hold().is_some()) && copy == host.record(self.cluster.style) {
            host.machine.change(|machine| machine.meta.annotate(keys::RECORD, None));
            let faults = std::mem::take(&mut self.faults);
            self.deliver(index, usize::MAX, 0);
            self.run(index);
            self.faults = faults;
        }
    }
}

fn change(host: &mut Host, style: Style, on: On, edit: impl FnOnce(&mut Meta)) {
    if on == On::Node || style == Style::NodesOnly {
        host.node.change(|node| edit(&mut node.meta));
    } else {
        host.machine.change(|machine| edit(&mut machine.meta));
    }
}

/// Nobody can tell their `true` from ours on a Node that shows a hold, so they set it only on another.
fn protect(host: &mut Host, on: bool) {
    let Some(node) = &host.node.live else { return };
    let copy = node.meta.record.record();
    if !on || !copy.is_some_and(|copy| matches!(copy.state, State::Held(_) | State::Ending(_))) {
        host.their_protection = on;
        host.node.change(|node| node.meta.annotate(NO_SCALE_DOWN, on.then_some("true")));
    }
}

fn write(values: &mut Values, setting: Setting) {
    match setting {
        Setting::Timeout(time) => values.timeout = Some(length(time)),
        Setting::MaxTimeout(time) => values.max_timeout = Some(length(time)),
        Setting::Count(count) => values.auto_preserve_max = Some(count),
        Setting::CordonCount(count) => values.cordoned_max = Some(count),
        Setting::Replacements(count) => values.max_replacements = Some(count),
        Setting::Cpus(count) => values.budget = budget("cpu", count),
        Setting::Grace(time) => values.recovery_grace = Some(length(time)),
        Setting::WatchProblem => {
            let rule = FailureCondition { kind: PROBLEM.into(), status: Some(true), lasting: Length::minutes(1) };
            values.failure_conditions = Some(vec![rule]);
        }
        Setting::Paused(paused) => values.paused = Some(paused),
        Setting::Frozen(frozen) => values.frozen = Some(frozen),
        Setting::Deleted => *values = Values::default(),
    }
}
