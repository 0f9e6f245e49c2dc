//! Turns a record of version 1 into today's. Some of its state stood in a second annotation, the addendum.
//!
//! The hold keeps the deadline that it showed. Nothing else in the program knows the old shape.

use serde_json::{Value, json};

use super::{
    cut::{Cut, CutReason},
    reason::Trigger,
    state::{Record, State},
};
use crate::{
    base::Length,
    hold::{Source, Warning, pool::Admission},
};

/// The addendum's fields that a hold has under the same name.
const HOLD_FIELDS: [&str; 5] = ["cordonLost", "atRisk", "clockLag", "cause", "orders"];

pub fn from_version_1(record: &str, addendum: Option<&str>) -> serde_json::Result<Record> {
    let record: Value = serde_json::from_str(record)?;
    let Some(addendum) = addendum else { return merge(record, &Value::Null) };
    let whole = serde_json::from_str::<Value>(addendum).ok().filter(Value::is_object).and_then(|addendum| {
        // Version 0.1 could leave behind the addendum of an earlier hold.
        let is_current = addendum["start"] == record["start"] || addendum["start"].is_null();
        merge(record.clone(), if is_current { &addendum } else { &Value::Null }).ok()
    });
    // A damaged addendum may have had `cordonLost`, its only field without which a hold would end. So assume that it
    // had.
    whole.map_or_else(|| merge(record, &json!({"cordonLost": true})), Ok)
}

fn merge(mut old: Value, addendum: &Value) -> serde_json::Result<Record> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let side_effects = list(&addendum["sideEffects"]).into_iter().map(|kind| json!({"kind": kind}));
    let warnings = list(&old["warnings"]).into_iter().chain(side_effects).chain(list(&addendum["cautions"]));
    let warnings: Vec<_> = warnings.filter_map(warning).collect();
    let admitted_by = serde_json::from_value::<Option<Source>>(old["terms"]["admittedBy"].clone())?;
    if let Some(fields) = old.as_object_mut() {
        let kept = HOLD_FIELDS.into_iter().chain(["awaitsNode"]).filter(|key| !addendum[key].is_null());
        fields.extend(kept.map(|key| (key.to_owned(), addendum[key].clone())));
        fields.insert("warnings".into(), warnings.into());
    }
    let mut record: Record = serde_json::from_value(old)?;
    let State::Held(hold) = &mut record.state else { return Ok(record) };

    let (at, lowered) = (hold.deadline, hold.latest());
    let notice = |reason, at| Cut { reason, at, is_notice: true };
    if let Some(former) = serde_json::from_value::<Option<Length>>(addendum["formerLimit"].clone())? {
        hold.terms.limit = former;
        hold.cuts.push(Cut { reason: CutReason::MaxTimeout, at: at.max(lowered), is_notice: lowered < at });
    }
    if hold.own_end() < at {
        let is_weakened = addendum["requestWeakened"] == true;
        hold.cuts.insert(0, notice(if is_weakened { CutReason::RequestWeakened } else { CutReason::TermEdited }, at));
    }
    let gives_way_at: Option<_> = serde_json::from_value(addendum["givesWayAt"].clone())?;
    hold.cuts.extend(gives_way_at.map(|at| notice(CutReason::Volume, at)));

    let (limits, is_inherited) = (&addendum["admittedUnder"], hold.adopted.is_some() && hold.adopted != hold.peer_edit);
    if !hold.trigger.is_manual() && !is_inherited {
        let count = serde_json::from_value::<Option<u32>>(limits["count"].clone())?.unwrap_or(u32::MAX);
        let budget = serde_json::from_value::<Option<_>>(limits["budget"].clone())?.unwrap_or_default();
        hold.admission = Some(Admission::partial(admitted_by.as_ref(), count, budget));
    }
    if limits.is_null() && hold.trigger == Trigger::Automatic && hold.adopted.is_none() {
        // A hold without an addendum was granted before volumes could cut it. Marking its deadline as a person's
        // exempts it.
        (hold.adopted, hold.peer_edit) = (Some(hold.requested), Some(hold.requested));
    }
    Ok(record)
}

fn warning(mut old: Value) -> Option<Value> {
    match old["kind"].as_str()? {
        "LimitLowered" => return None,
        "NoticeGiven" => {
            let reason = match old["edit"].as_str()? {
                "maxTimeout" => CutReason::MaxTimeout,
                "request" => CutReason::RequestWeakened,
                _ => CutReason::TermEdited,
            };
            old["reason"] = json!(reason);
        }
        // The provider gives these their text at the next decision.
        kind @ ("CountedByAutoscaler"
        | "NeverFails"
        | "NeverReplaced"
        | "OtherManager"
        | "ReconcileBlocked"
        | "ShootUnhealthy"
        | "UpdateNotStopped") => {
            let reason = if kind == "NeverReplaced" { "NotReplaced" } else { kind };
            let message = old["name"].as_str().map(|name| format!("The node is run by {name}"));
            return Some(json!(Warning::from_provider(reason, &message.unwrap_or_default())));
        }
        _ => {}
    }
    Some(old)
}
