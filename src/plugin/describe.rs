//! `kubectl preserve describe`.

use serde::Serialize;

use super::{
    case_files::name_for,
    choice::Choice,
    clock::brief,
    dead_kubelet,
    list::Item,
    seen::Seen,
    session::Session,
    status, story,
    terminal::{DataOutput, Items, row},
};
use crate::{
    case::{CaseFile, Entry},
    hold::{
        Carrier, Condition, CutReason, Drain, EffectiveRequest, Hold, Mode, Record, Refusal, State, Stored, Verdict,
    },
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubectl preserve describe node-7\n  kubectl preserve describe node-7 -o yaml")]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    output: DataOutput,
}

type Fields = Vec<(&'static str, String)>;

/// The case file of a running hold, or why there is none to show. `None` without a hold.
type Lookup = Option<Result<CaseFile, String>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Described<'a> {
    #[serde(flatten)]
    item: Item,
    case_file: Option<story::Data<'a>>,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let (present, gone) = present_and_gone(session, &options.choice).await?;
    let mut found = Vec::new();
    for seen in present {
        found.push((look_up(session, &seen).await, seen));
    }
    let Some(format) = options.output.format else {
        for (place, (file, seen)) in found.iter().enumerate() {
            session.terminal.raw(if place > 0 { "\n" } else { "" });
            print(session, seen, file.as_ref()).await;
        }
        for (name, file) in &gone {
            session.terminal.line(&format!("{name} is gone. This is its last case file."));
            session.terminal.raw(&story::whole(&session.clock, file));
        }
        return Ok(());
    };
    let items = found.iter().map(|(file, seen)| Described {
        item: Item::of(seen).unwrap_or_else(|| Item::plain(seen)),
        case_file: file.iter().flatten().map(story::Data::of).next(),
    });
    let items = items.chain(gone.iter().map(|(name, file)| Described {
        item: Item { kind: session.scope.carrier.name(), name: name.clone(), state: "gone", ..Item::default() },
        case_file: Some(story::Data::of(file)),
    }));
    let items: Vec<_> = items.collect();
    if options.choice.is_single() {
        items.iter().try_for_each(|item| session.terminal.data(format, item))
    } else {
        session.terminal.data(format, &Items { items })
    }
}

/// The chosen objects, and the last case file for each name that no object has any more.
async fn present_and_gone(session: &Session, choice: &Choice) -> anyhow::Result<(Vec<Seen>, Vec<(String, CaseFile)>)> {
    let (names, mut present, mut gone) = (session.names(&choice.names), Vec::new(), Vec::new());
    if names.is_empty() {
        return Ok((session.choose(choice).await?, gone));
    }
    for name in names {
        if let Some(seen) = session.look_for(name).await? {
            present.push(seen);
        } else if let Ok(file) = session.current_case_file(name, None).await {
            gone.push((name.into(), file));
        } else {
            session.terminal.fail(&session.scope.not_found(name).await);
        }
    }
    Ok((present, gone))
}

async fn look_up(session: &Session, seen: &Seen) -> Lookup {
    Some(match CaseFile::get(&session.scope.api, &session.case_namespace, &name_for(seen)?).await {
        Ok(Some(file)) => Ok(file),
        Ok(None) => Err(format!("none in the namespace {} of this cluster", session.case_namespace)),
        Err(error) => Err(format!("cannot be read: {error}")),
    })
}

async fn print(session: &Session, seen: &Seen, file: Option<&Result<CaseFile, String>>) {
    let mut fields = vec![("Name:", seen.to_string()), ("State:", state(session, seen))];
    fields.extend(session.coming_failure(seen).await.map(|when| ("Not ready:", when)));
    fields.extend(status::uncounted_faults(seen).map(|faults| ("Faults:", faults)));
    if let Some(record) = seen.record() {
        fields.extend(record.hold().and_then(|hold| hold.cause.as_ref()).map(|cause| ("Cause:", cause.to_string())));
        fields.push(("Pool:", record.pool.clone()));
        fields.push(("Machine:", format!("{}/{}", record.namespace, record.machine)));
        fields.extend(record.owner().map(|owner| ("Owner:", owner.into())));
        fields.extend(record.requests.reason().map(|reason| ("Reason:", reason.into())));
        for carrier in [Carrier::Node, Carrier::Machine] {
            fields.extend(request_line(session, carrier, record.requests.on(carrier)).map(|text| ("Request:", text)));
        }
        fields.extend(record.hold().into_iter().flat_map(|hold| running(session, seen, record, hold)));
        fields.extend(status::warnings(seen).map(|warning| ("Warning:", warning)));
    }
    if seen.answer().is_none() && !seen.has_no_machine() && Item::of(seen).is_some() {
        fields.extend(request_line(session, seen.carrier, &seen.effective()).map(|text| ("Unanswered:", text)));
    }
    fields.extend(dead_kubelet::advice(session, seen).await);
    fields.extend(file.map(|file| match file {
        Ok(CaseFile { meta, case: Ok(_), .. }) => ("Case file:", meta.name.to_string()),
        Ok(CaseFile { meta, case: Err(why), .. }) => ("Case file:", format!("{} ({why})", meta.name)),
        Err(why) => ("Case file:", why.clone()),
    }));
    if seen.hold().is_none() {
        fields.push((
            "Earlier holds:",
            format!("`kubectl preserve history {}` has them, with their notes", seen.meta.name),
        ));
    }
    session.terminal.table(0, &fields.iter().map(|(label, text)| row([label, text])).collect::<Vec<_>>());
    session.terminal.raw(&match file {
        Some(Ok(file)) if file.case.is_ok() => story::timeline(&session.clock, file),
        _ => story::bare_timeline(&session.clock, &own_events(session, seen).await),
    });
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
        State::LetGo { verdict: Verdict::Ended(reason) } => {
            format!("left to its pool manager, since its hold has ended: {reason}")
        }
        State::LetGo { verdict: Verdict::NotAsked } => {
            "left to its pool manager: it has failed, and nothing asked to hold it".into()
        }
        State::Idle => "not held".into(),
    }
}

fn refused(reason: Refusal) -> String {
    let advice = reason.advice().map(|advice| format!(". {advice}")).unwrap_or_default();
    format!("refused ({}): {reason}{advice}", reason.name())
}

fn request_line(session: &Session, carrier: Carrier, request: &EffectiveRequest) -> Option<String> {
    let mode = request.mode.and_then(|mode| Some(serde_json::to_value(mode).ok()?.as_str()?.to_owned()));
    let until = request.until.map(|until| format!("until {}", session.clock.show(until)));
    let term = until.or(request.length.map(|length| format!("for {}", brief(length))));
    let parts: Vec<String> =
        [mode, term, request.owner.as_ref().map(|owner| format!("owner {owner}"))].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("on the {}: {}", carrier.name(), parts.join(", ")))
}

fn running(session: &Session, seen: &Seen, record: &Record, hold: &Hold) -> Fields {
    let clock = &session.clock;
    let health = match &hold.condition {
        Condition::Failed { since, healthy_since: None, .. } => format!("failed since {}", clock.show(*since)),
        Condition::Failed { healthy_since: Some(since), .. } => {
            format!("recovering: counts as recovered at {}", clock.show(hold.terms.recovery_grace.after(*since)))
        }
        _ if seen.not_ready_since.is_some() => "not ready".into(),
        _ if !seen.faults.is_empty() => "ready, with faults".into(),
        other => other.name().into(),
    };
    let place =
        record.placement.origin().map_or("in its pool".into(), |origin| format!("detached from {}", origin.set));
    let mode = hold.drain_mode(&record.requests).name();
    let drain = match hold.condition.drain() {
        None => format!("{mode}, if it fails"),
        Some(drain) => format!("{mode}: {}", drain.name()),
    };
    let latest = hold.cut(CutReason::MaxTimeout).map_or(hold.latest(), |cut| cut.at);
    let mut fields = vec![
        ("Trigger:", hold.trigger.name().into()),
        ("Since:", clock.show(hold.start)),
        ("Limit:", format!("can be extended to {}", clock.show(latest))),
        ("Health:", format!("{health}, {place}{}", if seen.is_cordoned { ", cordoned" } else { "" })),
        ("Drain:", drain),
    ];
    if let Some(waiting @ Drain::Waiting { .. }) = hold.condition.drain() {
        let advice = waiting.advice(hold.drain_mode(&record.requests));
        fields
            .push(("Pods:", advice.into_iter().fold(waiting.to_string(), |text, advice| format!("{text}. {advice}"))));
    }
    let outcomes = hold.evidence.iter().flat_map(|evidence| &evidence.outcomes);
    fields.extend(outcomes.map(|outcome| ("Evidence:", outcome.to_string())));
    fields.push(("At the end:", seen.fate_at_deadline().to_string()));
    fields.extend(hold.cannot_stop.clone().map(|what| ("Cannot stop:", what)));
    fields.extend(hold.ordered_drain().map(|drain| match drain {
        Drain::Waiting { .. } => ("Ordered:", format!("drain: {drain}")),
        _ => ("Ordered:", format!("drain: {}", drain.name())),
    }));
    fields.extend(hold.orders.back.map(|state| ("Ordered:", format!("return: {state}"))));
    fields
}

/// Without a case file, the Events stand in while they last.
async fn own_events(session: &Session, seen: &Seen) -> Vec<Entry> {
    let ours = session.scope.events(seen).await.unwrap_or_default().into_iter().filter(crate::case::Event::is_ours);
    ours.map(|event| Entry { at: event.at, reason: event.reason, message: event.message }).collect()
}
