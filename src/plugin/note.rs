//! `kubectl preserve note`.

use std::{io::Read, time::Duration};

use anyhow::{Context, bail, ensure};
use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::sleep;

use super::{
    case_files::name_for,
    names,
    session::Session,
    terminal::{Tone, print_to_stderr},
};
use crate::{
    api::{Api, CONFIG_MAPS, Error, pauses},
    case::{CaseFile, Note},
    guard::NOT_YOURS,
    hold::Person,
};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve note node-7 'Reseated GPU 3, and it still drops off the bus'

  # From standard input
  nvidia-smi | kubectl preserve note node-7 -";

/// One for each attempt, while others keep changing the file.
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(10), Duration::from_millis(400)).with_max_times(40);
/// A case file is written a moment after its hold has started.
const FILE_PAUSES: ExponentialBuilder = pauses(Duration::from_millis(100), Duration::from_secs(1)).with_max_times(6);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The node or machine, also one that is gone, or the name of a case file
    #[arg(value_name = "NODE", value_parser = names::name)]
    name: String,
    /// What the next person should know, or - to read it from standard input
    #[arg(required = true)]
    text: Vec<String>,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let text = if options.text == ["-"] { standard_input()? } else { options.text.join(" ") };
    let text = cleaned(&text)?;
    let (seen, user) = tokio::join!(session.scope.get(&options.name), session.user());
    let (seen, user) = (seen?, user.context("the cluster does not say who you are, so no note can be signed")?);
    let is_held = seen.as_ref().and_then(name_for).is_some();
    let find = || session.current_case_file(&options.name, seen.as_ref());
    let file = find.retry(FILE_PAUSES).when(|_| is_held).await?;
    let (name, has_ended) = match &file.case {
        Ok(case) => (file.meta.name.clone(), case.end.is_some()),
        Err(why) => bail!("the case file {} is left as it is, because it is {why}", file.meta.name),
    };

    let api = &session.scope.api;
    let note = Note { at: api.clock().now(), by: Person::Vouched(user.into()), text };
    let count = add(session, file, note).await.with_context(|| format!("the note was not added to {name}"))?;
    let ended = if has_ended { ", whose hold has ended" } else { "" };
    session.terminal.toned(Tone::Good, &format!("note {count} added"), &format!(" to the case file {name}{ended}"));
    Ok(())
}

fn standard_input() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(1024 * 1024).read_to_end(&mut bytes).context("cannot read standard input")?;
    String::from_utf8(bytes).context("standard input is not UTF-8 text")
}

fn cleaned(text: &str) -> anyhow::Result<String> {
    let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
    ensure!(!text.is_empty(), "the note is empty");
    let (size, most) = (text.len(), Note::MAX_TEXT);
    ensure!(size <= most, "the note has {size} bytes, and one may have {most}. Split it, or attach it to the ticket");
    Ok(text)
}

/// Returns how many notes the file then has.
async fn add(session: &Session, mut file: CaseFile, mut note: Note) -> anyhow::Result<usize> {
    let (scope, api, mut is_probed) = (&session.scope, &session.scope.api, false);
    let mut was_unanswered = false;
    for pause in PAUSES.build() {
        if file.notes.contains(&note) {
            return Ok(file.notes.len());
        }
        ensure!(
            file.notes.len() < Note::MOST,
            "it is full, with {} notes, all of which stay. Put this one into the ticket",
            file.notes.len()
        );
        // The time is the note's key, and its place among the others whatever their writers' clocks say.
        let after_last = file.notes.last().and_then(|last| last.at.checked_add(SignedDuration::from_nanos(1)).ok());
        note.at = note.at.max(after_last.unwrap_or(Timestamp::MIN));
        let attempt = async {
            if !is_probed {
                note.by = known_as(api, &file, &note).await?;
                is_probed = true;
            }
            write(api, &file, &note).await
        };
        match attempt.await {
            Ok(()) => return Ok(file.notes.len() + 1),
            Err(error) if error.is_conflict() => sleep(pause).await,
            // It may have landed, which the next look at the file shows.
            Err(Error::Unreachable(_)) if !was_unanswered => was_unanswered = true,
            Err(error) => return Err(scope.explain(&error)),
        }
        let fresh =
            CaseFile::get(api, &file.namespace, &file.meta.name).await.map_err(|error| scope.explain(&error))?;
        file = fresh.context("it has just been deleted")?;
    }
    bail!("it keeps changing. Try again")
}

/// A name is vouched for only where the API server would have refused another.
async fn known_as(api: &Api, file: &CaseFile, note: &Note) -> Result<Person, Error> {
    let Person::Vouched(name) = &note.by else { return Ok(note.by.clone()) };
    match write(&api.dry_run(), file, &Note { by: Person::Vouched(format!("not {name}")), ..note.clone() }).await {
        Err(Error::Refused { message, .. }) if message.contains(NOT_YOURS) => Ok(note.by.clone()),
        Err(error) => Err(error),
        Ok(()) => {
            print_to_stderr("This cluster lacks the policy that checks notes, so your name counts as typed.");
            Ok(Person::Typed(name.clone()))
        }
    }
}

async fn write(api: &Api, file: &CaseFile, note: &Note) -> Result<(), Error> {
    let (key, value) = note.entry();
    api.merge(&CONFIG_MAPS.within(&file.namespace), &file.meta, json!({"data": {key: value}})).await.map(drop)
}

#[test]
fn a_note_is_taken_as_editors_save_it_and_refused_whole_if_it_is_empty_or_too_long() {
    assert_eq!(cleaned("\u{feff} one\r\ntwo\r\n").unwrap(), "one\ntwo");
    assert_eq!(cleaned(" \n").unwrap_err().to_string(), "the note is empty");
    assert!(cleaned(&"é".repeat(2049)).unwrap_err().to_string().contains("has 4098 bytes, and one may have 4096"));
}
