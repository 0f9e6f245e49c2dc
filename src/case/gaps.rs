//! The times for which case files are missing, so that no sum is taken for the whole when it is not. Each installation
//! notes them in one `ConfigMap`, which appears with the first file that is deleted or finds no room.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Api, CONFIG_MAPS, Error, Meta, to_json},
    installation::{Installation, metadata},
};

const COMPONENT: &str = "case-gaps";
const DATA: &str = "gaps.json";

/// A time within which all the missing holds of one sort ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Gap {
    /// The shortest that takes in all of these.
    pub(super) fn around(gaps: impl IntoIterator<Item = Self>) -> Option<Self> {
        gaps.into_iter().reduce(|a, b| Self { from: a.from.min(b.from), until: a.until.max(b.until) })
    }
}

/// This is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gaps {
    /// Of files that were past their retention, or made room.
    pub deleted: Option<Gap>,
    /// Of holds that found no room.
    pub never_filed: Option<Gap>,
}

impl Gaps {
    /// Those of every installation.
    pub async fn all(api: &Api, namespace: &str) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        api.list(&CONFIG_MAPS.within(namespace).of_component(COMPONENT), |text| all.push(Self::read(text))).await?;
        Ok(all.into_iter().collect::<Result<_, _>>()?)
    }

    fn read(object: &str) -> serde_json::Result<Self> {
        let data = serde_json::from_str::<ConfigMap>(object)?.data.and_then(|mut data| data.remove(DATA));
        data.map_or(Ok(Self::default()), |text| serde_json::from_str(&text))
    }

    /// Widens the stored gaps by these. To do so twice changes nothing, and damaged ones are left alone.
    pub(super) async fn add(self, api: &Api, namespace: &str, installation: &Installation) -> Result<(), Error> {
        if self == Self::default() {
            return Ok(());
        }
        let (maps, name) = (CONFIG_MAPS.within(namespace), installation.cluster_wide_name(COMPONENT));
        let stored = api.get(&maps, &name).await?;
        let Ok(before) = stored.as_deref().map_or(Ok(Self::default()), Self::read) else { return Ok(()) };
        let after = Self {
            deleted: Gap::around(before.deleted.into_iter().chain(self.deleted)),
            never_filed: Gap::around(before.never_filed.into_iter().chain(self.never_filed)),
        };
        let data = Some([(DATA.into(), serde_json::to_string(&after)?)].into());
        let object = to_json(&ConfigMap { metadata: metadata(&name, None, COMPONENT), data, ..ConfigMap::default() });
        if stored.is_none() || after != before {
            api.store(&maps, stored.as_deref().map(Meta::of).transpose()?.as_ref(), object).await?;
        }
        Ok(())
    }
}
