//! `kubectl preserve describe`.

use super::{
    Session,
    clock::brief,
    history,
    list::Item,
    scope::{Choice, Seen},
    status,
    terminal::row,
};
use crate::{
    case::{Entry, Filed, name_of},
    hold::{
        Carrier, Condition, Drain, EffectiveRequest, Hold, Mode, Notice, Record, Refusal, State, Stored, Verdict, term,
    },
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubectl preserve describe node-7")]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
}

type Fields = Vec<(&'static str, String)>;

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    for (place, seen) in session.choose(&options.choice).await?.iter().enumerate() {
        session.terminal.raw(if place > 0 { "\n" } else { "" });
        let mut fields = vec![("Name:", seen.to_string()), ("State:", state(session, seen))];
        if let Some(record) = seen.record() {
            fields.extend(seen.addendum().cause.map(|cause| ("Cause:", cause.to_string())));
            fields.push(("Pool:", record.pool.clone()));
            fields.push(("Machine:", format!("{}/{}", record.namespace, record.machine)));
            fields.extend(record.requests.owner().map(|owner| ("Owner:", owner.into())));
            fields.extend(record.requests.reason().map(|reason| ("Reason:", reason.into())));
            for carrier in [Carrier::Node, Carrier::Machine] {
                fields.extend(request_line(session, carrier, carrier.recorded(record)).map(|text| ("Request:", text)));
            }
            fields.extend(record.hold().into_iter().flat_map(|hold| running(session, seen, record, hold)));
            fields.extend(status::warnings(seen).map(|warning| ("Warning:", warning)));
        }
        if seen.answer().is_none() && !seen.has_no_machine() && Item::of(seen).is_some() {
            fields.extend(request_line(session, seen.carrier, &seen.effective()).map(|text| ("Unanswered:", text)));
        }
        let (file, timeline) = timeline(session, seen).await;
        fields.extend(file.map(|file| ("Case file:", file)));
        session.terminal.table(0, &fields.iter().map(|(label, text)| row([label, text])).collect::<Vec<_>>());
        history::print_timeline(session, &timeline, 0);
    }
    Ok(())
}

fn state(session: &Session, seen: &Seen) -> String {
    if let Stored::Unreadable(why) = &seen.stored {
        return format!("unreadable: {why}");
    }
    let Some(record) = seen.record() else {
        return match seen.effective().mode {
            _ if seen.has_no_machine() => return refused(Refusal::NoMachine),
            Some(Mode::Now | Mode::WhenFailed) => "pending: no controller has answered the request",
            Some(Mode::Never) => "not held, and never held automatically",
            _ => "not held",
        }
        .into();
    };
    match &record.state {
        State::Held(hold) => format!("held until {}", session.clock.countdown(hold.deadline)),
        State::Armed { length } => format!("armed: held for {} if it fails", brief(*length)),
        State::Refused { reason } | State::LetGo { verdict: Verdict::Refused(reason) } => refused(*reason),
        State::Ending(ending) => format!("ending: {}", ending.reason),
        State::LetGo { verdict: Verdict::Ended(reason) } => format!("let go after its hold: {reason}"),
        State::LetGo { verdict: Verdict::NotAsked } => "let go: it failed, and nothing asked to hold it".into(),
        State::Idle => "not held".into(),
    }
}

fn refused(reason: Refusal) -> String {
    format!("refused ({}): {reason}", reason.name())
}

fn request_line(session: &Session, carrier: Carrier, request: &EffectiveRequest) -> Option<String> {
    let mode = request.mode.and_then(|mode| Some(serde_json::to_value(mode).ok()?.as_str()?.to_owned()));
    let until = request.until.map(|until| format!("until {}", session.clock.show(until)));
    let term = until.or(request.length.map(|length| format!("for {}", brief(length))));
    let parts: Vec<String> =
        [mode, term, request.owner.as_ref().map(|owner| format!("by {owner}"))].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("on the {}: {}", carrier.name(), parts.join(", ")))
}

fn running(session: &Session, seen: &Seen, record: &Record, hold: &Hold) -> Fields {
    let clock = &session.clock;
    let health = match &hold.condition {
        Condition::Failed { since, healthy_since: None, .. } => format!("failed since {}", clock.show(*since)),
        Condition::Failed { healthy_since: Some(since), .. } => {
            format!("recovering: counts as recovered at {}", clock.show(term::recovered_at(&hold.terms, *since)))
        }
        other => other.name().into(),
    };
    let place =
        record.placement.origin().map_or("in its pool".into(), |origin| format!("detached from {}", origin.set));
    let mode = record.requests.drain(&hold.terms).name();
    let drain = match hold.condition.drain() {
        None => format!("{mode}, if it fails"),
        Some(drain) => format!("{mode}: {}", drain.name()),
    };
    let mut fields = vec![
        ("Trigger:", hold.trigger.name().into()),
        ("Since:", clock.show(hold.start)),
        ("Limit:", format!("can be extended to {}", clock.show(term::latest(hold)))),
        ("Health:", format!("{health}, {place}{}", if seen.is_cordoned { ", cordoned" } else { "" })),
        ("Drain:", drain),
    ];
    if let Some(Drain::Waiting { blocked, stuck, pods }) = hold.condition.drain().cloned() {
        fields.push(("Pods:", Notice::DrainWaiting { blocked, stuck, pods }.to_string()));
    }
    fields.push(("At the end:", seen.fate.to_string()));
    fields.extend(hold.cannot_stop.clone().map(|what| ("Cannot stop:", what)));
    fields
}

/// What there is to say about the case file, and its timeline. Without one, the Events stand in while they last.
async fn timeline(session: &Session, seen: &Seen) -> (Option<String>, Vec<Entry>) {
    let (api, mut remark) = (&session.scope.api, None);
    if let Some((record, hold)) = seen.record().zip(seen.hold()) {
        let name = name_of(&record.namespace, &record.machine, hold.start);
        remark = Some(match Filed::get(api, &session.case_namespace, &name).await {
            Ok(Some(Filed { case: Ok(case), .. })) => return (Some(name), case.timeline),
            Ok(Some(Filed { case: Err(why), .. })) => format!("{name} ({why})"),
            Ok(None) => format!("none in the namespace {} of this cluster", session.case_namespace),
            Err(error) => format!("cannot be read: {error}"),
        });
    }
    let events = session.scope.events(seen).await.unwrap_or_default();
    let ours = events.into_iter().filter(crate::case::Event::is_ours);
    (remark, ours.map(|event| Entry { at: event.at, reason: event.reason, message: event.message }).collect())
}
