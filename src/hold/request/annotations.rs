//! Reads a request from the annotations of one object.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::drain_mode::DrainMode;
use crate::{
    base::{Length, looks_like_months, parse_deadline, truncated},
    hold::{Trigger, Warning, keys},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Now,
    WhenFailed,
    /// Release, and never hold automatically.
    #[serde(rename = "false")]
    Never,
    /// Not a person's wish: the pool manager picked this machine for an automatic hold of its own.
    AutoPreserved,
}

impl Mode {
    /// Matches what [`Mode::parse`] reads.
    pub const PATTERN: &str = r"(?i)^\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\s*$";

    /// Reads a mode in any letter case, with any separator or none.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
            "now" | "true" => Some(Self::Now),
            "when-failed" | "whenfailed" => Some(Self::WhenFailed),
            "false" => Some(Self::Never),
            "auto-preserved" | "autopreserved" => Some(Self::AutoPreserved),
            _ => None,
        }
    }
}

/// One annotation of a request, as it was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reading<T> {
    /// Missing or empty.
    #[default]
    Absent,
    Read(T),
    Unreadable(Warning),
}

impl<T: Copy> Reading<T> {
    fn of(key: &str, text: Option<&str>, parse: impl Fn(&str) -> Option<T>) -> Self {
        let Some(text) = text else { return Self::Absent };
        parse(text).map_or_else(
            || Self::Unreadable(Warning::Unreadable { key: key.into(), value: truncated(text, 64).into() }),
            Self::Read,
        )
    }

    fn or_if_unreadable(&self, fallback: Option<T>) -> Option<T> {
        match self {
            Self::Absent => None,
            Self::Read(value) => Some(*value),
            Self::Unreadable(_) => fallback,
        }
    }

    fn warning(&self) -> Option<Warning> {
        if let Self::Unreadable(warning) = self { Some(warning.clone()) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub mode: Reading<Mode>,
    /// Whether the mode comes from [`keys::PRESERVE`].
    pub own_key: bool,
    pub length: Reading<Length>,
    pub until: Reading<Timestamp>,
    pub drain: Reading<DrainMode>,
    pub reason: Option<String>,
    pub owner: Option<String>,
}

impl Request {
    pub const MAX_TEXT: usize = 1024;
    /// Matches the values of [`keys::PRESERVE_WHEN_FAILED`].
    pub const FLAG_PATTERN: &str = r"(?i)^\s*(true|false)\s*$";

    /// Reads the request from an object, given a way to look up its annotations.
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        let get = |key: &str| annotation(key).map(str::trim).filter(|text| !text.is_empty());
        let text = |key| get(key).map(|text| truncated(text, Self::MAX_TEXT).to_owned());
        let mode = if let Some(key) = [keys::PRESERVE, keys::PRESERVE_SHARED].into_iter().find(|key| get(key).is_some())
        {
            Reading::of(key, get(key), Mode::parse)
        } else {
            let flag = get(keys::PRESERVE_WHEN_FAILED).filter(|text| !text.eq_ignore_ascii_case("false"));
            Reading::of(keys::PRESERVE_WHEN_FAILED, flag, |text| {
                text.eq_ignore_ascii_case("true").then_some(Mode::WhenFailed)
            })
        };
        Self {
            mode,
            own_key: get(keys::PRESERVE).is_some(),
            length: Reading::of(keys::FOR, get(keys::FOR), |text| {
                text.parse().ok().filter(|l| *l > Length::ZERO && !looks_like_months(text))
            }),
            until: Reading::of(keys::UNTIL, get(keys::UNTIL), parse_deadline),
            drain: Reading::of(keys::DRAIN, get(keys::DRAIN), DrainMode::parse),
            reason: text(keys::REASON),
            owner: text(keys::OWNER),
        }
    }

    /// What this asks for when no hold is running. An unreadable value takes the meaning that destroys least.
    pub fn effective(&self) -> EffectiveRequest {
        self.asked_or(&EffectiveRequest {
            mode: Some(Mode::WhenFailed),
            drain: Some(DrainMode::Never),
            ..EffectiveRequest::default()
        })
    }

    /// What this asks for of a hold that has run since `start`. An unreadable value changes nothing, and neither
    /// does a new deadline from before the start, which is more likely a wrong year than a release.
    pub fn asked_of_hold(&self, before: &EffectiveRequest, start: Timestamp) -> EffectiveRequest {
        let mut asked = self.asked_or(before);
        if asked.until.is_some_and(|until| until <= start) {
            asked.until = before.until;
        }
        asked
    }

    fn asked_or(&self, fallback: &EffectiveRequest) -> EffectiveRequest {
        EffectiveRequest {
            mode: self.mode.or_if_unreadable(fallback.mode),
            own_key: self.own_key,
            length: self.length.or_if_unreadable(fallback.length),
            until: self.until.or_if_unreadable(fallback.until),
            drain: self.drain.or_if_unreadable(fallback.drain),
            reason: self.reason.clone(),
            owner: self.owner.clone(),
        }
    }

    /// One warning for each value that could not be read.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> + use<> {
        [self.mode.warning(), self.length.warning(), self.until.warning(), self.drain.warning()].into_iter().flatten()
    }
}

/// A request as the controller understood it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EffectiveRequest {
    /// What it asks for. Without a mode, the other fields still apply to a hold with another trigger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Whether the mode comes from [`keys::PRESERVE`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub own_key: bool,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub length: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl EffectiveRequest {
    pub fn is_for_now(&self) -> bool {
        self.mode == Some(Mode::Now)
    }

    /// Whether it asks for a hold at all, now or at a failure.
    pub fn is_request(&self) -> bool {
        matches!(self.mode, Some(Mode::Now | Mode::WhenFailed))
    }

    pub fn trigger(&self) -> Option<Trigger> {
        match self.mode? {
            Mode::Now => Some(Trigger::Now),
            Mode::WhenFailed => Some(Trigger::WhenFailed),
            Mode::Never | Mode::AutoPreserved => None,
        }
    }

    /// The deadline that it names for a hold that starts at `start`.
    pub fn deadline(&self, start: Timestamp) -> Option<Timestamp> {
        self.until.filter(|until| *until > start).or_else(|| self.length.map(|length| length.after(start)))
    }

    /// Whether `other` is the same request, whatever its reason, owner and drain mode.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.mode, self.own_key, self.length, self.until) == (other.mode, other.own_key, other.length, other.until)
    }
}
