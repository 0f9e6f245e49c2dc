//! Lists a collection and then follows it, for ever.
//!
//! Objects are handed on as text, so each reader keeps only its own fields and a malformed object affects no other.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use http_body_util::BodyExt;
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::{Api, Error, Resource, Version, WATCH_SECONDS, pauses};

const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(100), Duration::from_secs(5));
/// After an attempt that lasted this long, the pauses start again from the shortest.
const LONG_ATTEMPT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Change<'a> {
    /// An object as it now is.
    Seen(&'a str),
    /// An object as it was last.
    Gone(&'a str),
    /// A list is complete. An object that is not in it, and is not newer than it, is gone.
    Listed { uids: &'a HashSet<String>, version: &'a Version },
    /// The server's storage has gone back, as after a restore from a backup. No version seen so far means anything,
    /// and a list follows.
    Rewound,
    /// Changes are flowing.
    Up,
    /// They are not, for now.
    Down(&'a Error),
}

#[derive(Deserialize)]
struct Identity {
    metadata: IdentityMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IdentityMeta {
    #[serde(default)]
    uid: String,
    resource_version: Version,
}

/// Reports every change to a collection, and recovers from every error.
pub async fn watch(api: &Api, resource: &Resource, report: impl FnMut(Change)) -> Infallible {
    watch_from(api, resource, None, || None, report).await
}

/// [`watch`], without a first list if the reader knows the collection as of the version `since`. A reader that also
/// learns from the replies to its writes can be ahead of the watch, so `newest` gives the highest version that it has.
pub async fn watch_from(
    api: &Api,
    resource: &Resource,
    since: Option<Version>,
    newest: impl Fn() -> Option<Version>,
    mut report: impl FnMut(Change),
) -> Infallible {
    let (mut must_list, mut was_down) = (since.is_none(), false);
    let (mut position, mut pauses) = (since.unwrap_or_default(), PAUSES.build());
    loop {
        let started = Instant::now();
        let known = was_down.then(|| newest().unwrap_or_default().max(position.clone()));
        let outcome = if let Some(known) = known.filter(|known| *known != Version::default()) {
            // After a restore, a watch from our position would wait in silence, and a list would seem out of date.
            api.latest_version(resource).await.map(|latest| {
                if latest < known {
                    (position, must_list) = (latest, true);
                    report(Change::Rewound);
                }
            })
        } else if must_list {
            list(api, resource, &mut report).await.map(|version| (position, must_list) = (version, false))
        } else {
            follow(api, resource, &mut position, &mut report).await
        };
        if started.elapsed() > LONG_ATTEMPT {
            pauses = PAUSES.build();
        }
        was_down = outcome.is_err();
        let Err(error) = outcome else { continue };
        // The server has forgotten our position.
        must_list |= error.code() == Some(410) || matches!(error, Error::Malformed(_));
        if error.code() != Some(410) {
            report(Change::Down(&error));
        }
        sleep(error.retry_after().max(pauses.next()).unwrap_or_default()).await;
    }
}

async fn list(api: &Api, resource: &Resource, report: &mut impl FnMut(Change)) -> Result<Version, Error> {
    let mut uids = HashSet::new();
    let version = api
        .list(resource, |text| {
            uids.extend(serde_json::from_str::<Identity>(text).map(|object| object.metadata.uid));
            report(Change::Seen(text));
        })
        .await?;
    report(Change::Listed { uids: &uids, version: &version });
    Ok(version)
}

async fn follow(
    api: &Api,
    resource: &Resource,
    version: &mut Version,
    report: &mut impl FnMut(Change),
) -> Result<(), Error> {
    let (label_selector, field_selector) = (resource.labels.clone(), resource.fields.clone());
    let params = WatchParams { label_selector, field_selector, ..WatchParams::default().timeout(WATCH_SECONDS) };
    let mut body = api.send("WATCH", resource.requests().watch(&params, version.as_str())?).await?.into_body();
    report(Change::Up);
    let opened = Instant::now();
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Error::unreachable(&error))?;
        for piece in frame.data_ref().into_iter().flat_map(|data| data.split_inclusive(|byte| *byte == b'\n')) {
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") {
                *version = deliver(&line, report)?;
                line.clear();
            }
        }
    }
    // A server that hangs up at once must not be called in a tight loop.
    tokio::time::sleep_until(opened + Duration::from_millis(500)).await;
    Ok(())
}

fn deliver(line: &[u8], report: &mut impl FnMut(Change)) -> Result<Version, Error> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    #[derive(Deserialize)]
    struct Status {
        code: u16,
    }
    let event: Event = serde_json::from_slice(line)?;
    let text = event.object.get();
    match event.r#type {
        "ERROR" => return Err(Error::refused(serde_json::from_str::<Status>(text)?.code, text.as_bytes(), None)),
        "DELETED" => report(Change::Gone(text)),
        "BOOKMARK" => {}
        _ => report(Change::Seen(text)),
    }
    Ok(serde_json::from_str::<Identity>(text)?.metadata.resource_version)
}
