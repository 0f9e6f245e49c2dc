//! Asks before a command destroys a VM, or takes something from another person's hold.

use std::collections::HashMap;

use anyhow::bail;

use super::{
    action::Action,
    case_files::name_for,
    clock,
    seen::Seen,
    session::Session,
    status,
    terminal::{confirm, print_to_stderr},
};
use crate::{
    base::Length,
    case::CaseFile,
    hold::{DrainMode, Fate, Hold, Person, request::signature},
};

/// A hold may be without its case file for so long.
const FILED_WITHIN: Length = Length::minutes(1);

/// What somebody has written on a hold or a request to keep others off it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    owner: Option<String>,
    reason: Option<String>,
    forbids_drain: bool,
}

impl Claim {
    /// A pool's owner makes no claim, since it is the pool's people who work on its automatic holds.
    pub fn on(seen: &Seen) -> Option<Self> {
        let (own, stored) = (seen.effective(), seen.record().map(|record| &record.requests));
        let claim = Self {
            forbids_drain: own.drain.or_else(|| stored?.drain()) == Some(DrainMode::Never),
            owner: own.owner.or_else(|| stored?.owner().map(Into::into)),
            reason: own.reason.or_else(|| stored?.reason().map(Into::into)),
        };
        (claim != Self::default() && seen.is_held_or_requested()).then_some(claim)
    }

    /// Such as `belongs to ann ("do not touch")`.
    fn words(&self) -> String {
        let owner = self.owner.as_deref().unwrap_or("somebody who left no name");
        let reason = self.reason.as_ref().map(|reason| format!(" (\"{reason}\")")).unwrap_or_default();
        format!("belongs to {owner}{reason}{}", if self.forbids_drain { ", with drain=never" } else { "" })
    }
}

/// What one command would cost on one object.
#[derive(Default)]
struct Stake {
    claim: Option<Claim>,
    destroys_vm: bool,
}

impl Stake {
    fn of(action: &impl Action, seen: &Seen) -> Self {
        Self { claim: Claim::on(seen).filter(|_| action.takes(seen).is_some()), destroys_vm: action.destroys(seen) }
    }
}

/// What the user has agreed to.
pub struct Consent {
    /// By UID. `None` allows everything.
    stakes: Option<HashMap<String, Stake>>,
}

impl Consent {
    pub const TO_ALL: Self = Self { stakes: None };

    /// Refuses an object that has changed since the question, so that more is at stake now.
    pub fn check(&self, action: &impl Action, seen: &Seen) -> anyhow::Result<()> {
        let Some(stakes) = &self.stakes else { return Ok(()) };
        let (now, nothing) = (Stake::of(action, seen), Stake::default());
        let agreed = stakes.get(&seen.meta.uid).unwrap_or(&nothing);
        if now.destroys_vm && !agreed.destroys_vm {
            bail!("{seen} is left as it is: it has just changed, and this would now destroy its VM");
        }
        match now.claim.filter(|claim| agreed.claim.as_ref() != Some(claim)) {
            Some(claim) => bail!("{seen} is left as it is: it has just changed, and now {}", claim.words()),
            None => Ok(()),
        }
    }
}

impl Session {
    /// Shows what is at stake on these objects, if anything is, and fails unless the user agrees.
    pub async fn ask(&self, action: &impl Action, objects: &[Seen]) -> anyhow::Result<Consent> {
        let (mut stakes, mut lines, mut doomed) = (HashMap::new(), Vec::new(), 0);
        for seen in objects.iter().filter(|seen| seen.carrier == self.scope.carrier) {
            let stake = Stake::of(action, seen);
            if let Some((claim, taken)) = stake.claim.as_ref().zip(action.takes(seen))
                && !self.is_mine(seen, claim).await
            {
                lines.push(format!("{seen} {}. This would {taken}.", claim.words()));
            }
            if stake.destroys_vm {
                doomed += 1;
                lines.extend(loss(seen));
            }
            stakes.insert(seen.meta.uid.clone(), stake);
        }
        if !lines.is_empty() {
            let cluster = self.scope.api.name();
            for line in [format!("In {cluster}:")].iter().chain(&lines) {
                print_to_stderr(line);
            }
            let question = match doomed {
                0 => "Go on?".into(),
                count => format!("Destroy {count} VM(s) in {cluster}, with all that is on them?"),
            };
            match confirm(&question) {
                Some(true) => {}
                Some(false) => bail!("cancelled, so nothing of this was done"),
                None => bail!("nothing of this was done, because there is no terminal to ask on. To go on, add --yes"),
            }
        }
        Ok(Consent { stakes: Some(stakes) })
    }

    /// A hold is the user's own if it has their name, or if they made it under another name and nobody took it over.
    async fn is_mine(&self, seen: &Seen, claim: &Claim) -> bool {
        let Some(user) = self.user().await else { return false };
        if claim.owner.as_deref() == Some(user) {
            return true;
        }
        let signer = signature::signer(seen.meta.signed_as(seen.carrier), |key| seen.meta.annotations.get(key));
        if signer != Some(user) || seen.record().is_some_and(|it| it.requests.on(seen.carrier.other()).is_request()) {
            return false;
        }
        // Whoever extends a hold signs it too, so only the case file tells who started it.
        let Some((hold, name)) = seen.hold().zip(name_for(seen)) else { return true };
        match CaseFile::get(&self.scope.api, &self.found_case_namespace().await, &name).await {
            Ok(Some(CaseFile { case: Ok(case), .. })) => {
                let is_mine = |by: &Person| matches!(by, Person::Vouched(name) | Person::Typed(name) if name == user);
                let mut owners = case.holders.iter().filter_map(|holder| holder.owner.as_ref());
                case.people.first().is_none_or(|act| is_mine(&act.by))
                    && owners.all(|it| Some(it) == claim.owner.as_ref())
            }
            Ok(None) => clock::now() < FILED_WITHIN.after(hold.start),
            _ => false,
        }
    }
}

/// What goes with the VM, and how to keep it.
fn loss(seen: &Seen) -> Vec<String> {
    let mut details = seen.hold().map(Hold::at_stake).unwrap_or_default();
    let name = &seen.meta.name;
    details.push(if seen.is_silent {
        format!("Its kubelet is dead. `kubectl preserve describe {name}` says how to copy files off the VM")
    } else {
        format!("To save what you can first: kubectl preserve collect {name}")
    });
    if seen.fate == Fate::DeletedUnlessNeeded {
        details.push(format!("To keep it in service instead: kubectl preserve return {name}"));
    }
    let (owned, reason) =
        (seen.record().map(status::owned).unwrap_or_default(), seen.record().and_then(|it| it.requests.reason()));
    details.splice(..0, reason.map(|reason| format!("Reason: {reason}")));
    let first = format!("{seen}{owned}: after a release {}.", seen.fate);
    [first].into_iter().chain(details.iter().map(|detail| format!("  {detail}"))).collect()
}
