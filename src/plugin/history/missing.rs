//! What the case files do not tell about a period.

use jiff::Timestamp;

use super::{hours::Filter, period::Period};
use crate::{
    case::{CaseFile, Gap, Gaps},
    hold::keys,
    plugin::{case_files::name_for, clock::Clock, session::Session},
};

/// One sentence for each thing that is missing. `files` are all the case files, unfiltered.
pub async fn find(session: &Session, files: &[CaseFile], filter: &Filter<'_>) -> Vec<String> {
    let (scope, clock) = (&session.scope, &session.clock);
    let (gaps, held) = tokio::join!(Gaps::all(&scope.api, &session.case_namespace), scope.list(Some(keys::PRESERVED)));
    let mut missing = match gaps {
        Ok(gaps) => of_period(clock, &gaps, files.iter().find_map(start_of), filter.period),
        Err(error) => vec![format!("Whether case files have been deleted is unknown: {error}")],
    };
    let unfiled = held.iter().flatten().filter(|seen| {
        let runs_in_period = seen.hold().is_some_and(|hold| filter.period.clip(hold.start, filter.now).is_some());
        runs_in_period && name_for(seen).is_some_and(|name| files.iter().all(|file| *file.meta.name != name))
    });
    let passing = || files.iter().filter(|file| filter.passes(file));
    let without_size =
        passing().filter(|file| file.case.as_ref().is_ok_and(|case| case.is_of_hold() && case.size.is_none()));
    let counts = [
        (unfiled.count(), "running hold(s) have no case file, and are not counted"),
        (passing().filter(|file| file.case.is_err()).count(), "case file(s) cannot be read, and are not counted"),
        (without_size.count(), "old case file(s) name no size, and count as machine-hours only"),
    ];
    missing.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    missing
}

fn start_of(file: &CaseFile) -> Option<Timestamp> {
    file.case.as_ref().ok().filter(|case| case.is_of_hold()).map(|case| case.start)
}

fn of_period(clock: &Clock, gaps: &[Gaps], first_start: Option<Timestamp>, period: Period) -> Vec<String> {
    let tell = |gap: Option<Gap>, why: &str| {
        let (from, until) = gap.and_then(|gap| period.clip(gap.from, gap.until))?;
        Some(format!("Case files are missing for holds between {} and {}: {why}", clock.show(from), clock.show(until)))
    };
    let told = gaps.iter().flat_map(|gaps| {
        [
            tell(gaps.deleted, "they were deleted (caseFiles.retention, caseFiles.limit)"),
            tell(gaps.never_filed, "there was no room for them (caseFiles.limit)"),
        ]
    });
    let mut told: Vec<String> = told.flatten().collect();
    // Version 0.1 deleted files without noting a gap, and before the installation there were none.
    let known_from = gaps.iter().filter_map(|gaps| gaps.deleted).map(|gap| gap.from).chain(first_start).min();
    if period.since.is_some_and(|since| known_from.is_none_or(|from| since < from)) {
        let from = known_from.map_or("now".into(), |from| clock.show(from));
        told.push(format!(
            "No case file goes back before {from}. If there were earlier holds, their files are missing"
        ));
    }
    told
}

#[test]
fn only_what_is_missing_from_the_period_is_told() {
    let day = |day: u8| format!("2030-01-{day:02}T00:00:00Z").parse::<Timestamp>().unwrap();
    let gaps = [Gaps { deleted: Some(Gap { from: day(3), until: day(10) }), never_filed: None }];
    let told = |gaps: &[Gaps], since: u8| {
        of_period(&Clock::local(), gaps, Some(day(12)), Period { since: Some(day(since)), until: None }).join("\n")
    };
    assert_eq!([told(&gaps, 10), told(&[], 12)], ["", ""]);
    assert!(told(&gaps, 9).contains("they were deleted") && !told(&gaps, 9).contains("goes back"));
    assert!(told(&gaps, 2).contains("goes back") && told(&[], 11).contains("goes back"));
}
