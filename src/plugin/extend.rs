//! `kubectl preserve extend`. It writes `until` and nothing else, so an automatic hold stays automatic.

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    action::{Action, Answer, Edit, Written},
    change::WriteFlags,
    choice::Choice,
    clock,
    seen::Seen,
    session::Session,
    status,
};
use crate::{
    base::Length,
    hold::{Hold, keys},
};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve extend node-7 --by 1d
  kubectl preserve extend node-7 --until 'tomorrow 17:00'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("term").required(true))]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    /// How much to add to the deadline, such as 90m or 3d
    #[arg(long, value_name = "LENGTH", value_parser = clock::length, group = "term")]
    by: Option<Length>,
    /// The new deadline, such as '2030-01-31 09:00' or 'monday 09:00'. Without a zone it is local time
    #[arg(long, value_name = "TIME", group = "term")]
    until: Option<String>,
    #[command(flatten)]
    flags: WriteFlags,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let until = options.until.as_ref().map(|text| session.clock.deadline(text, clock::now())).transpose()?;
    let extending = Extending { session, by: options.by.unwrap_or_default(), until };
    session.carry_out(&extending, session.choose_held(&options.choice).await?, &options.flags).await
}

struct Extending<'a> {
    session: &'a Session,
    by: Length,
    until: Option<Timestamp>,
}

impl Action for Extending<'_> {
    fn plan(&self, seen: &Seen) -> anyhow::Result<Edit> {
        let hold = seen.hold().with_context(|| format!("{seen} is not held, so there is nothing to extend"))?;
        let until = self.until.unwrap_or_else(|| self.by.after(hold.own_end().max(clock::now())));
        let deadline = self.session.clock.show(hold.ends_at());
        ensure!(
            until >= hold.ends_at(),
            "{seen} is held longer already, until {deadline}. `hold --until` shortens your own hold"
        );
        let mut edit = Edit::default();
        edit.set(keys::UNTIL, &until);
        Ok(edit)
    }

    async fn follow(&self, written: &Written, deadline: Instant) -> anyhow::Result<Answer> {
        let (clock, until) = (&self.session.clock, written.after.effective().until);
        let was = written.before.hold().map(Hold::ends_at).unwrap_or_default();
        let is_answered = |seen: &Seen| {
            seen.hold().is_none() || seen.record().is_some_and(|record| record.requests.on(seen.carrier).until == until)
        };
        let meanwhile = |_: &Seen| format!("Until one does, it is guarded only until {}", clock.countdown(was));
        let seen =
            self.session.wait(&written.after, deadline, is_answered).await?.answered(&written.after, meanwhile)?;
        let (record, hold) =
            seen.record().zip(seen.hold()).with_context(|| format!("too late: the hold on {seen} has ended"))?;
        if hold.ends_at() <= was && Some(hold.ends_at()) < until {
            let why = status::warnings(&seen).collect::<Vec<_>>().join(". ");
            let why =
                if why.is_empty() { "Its request only waits for a failure. Use `hold --until` instead" } else { &why };
            bail!("{seen} was not extended, and its hold still ends at {}. {why}", clock.countdown(hold.deadline));
        }
        let mut answer = status::held(clock, &written.before, &seen, record, hold);
        answer.shortfalls.extend(until.and_then(|until| status::cut_short(clock, hold, until)));
        Ok(answer)
    }
}
