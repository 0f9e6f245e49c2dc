//! What a visit works through, and the single call that all of its steps share.

use std::ops::DerefMut;

use jiff::Timestamp;

use crate::{
    api::{Error, Name, Resource},
    hold::Job,
    index::{Call, Index, Key, Write},
    installation::Side,
};

/// What a visit works through: a worker in the controller, and a model of the clusters in the simulation.
pub trait Visitor {
    fn index(&self) -> impl DerefMut<Target = Index>;

    /// Whether it may wait for this cluster.
    fn may_call(&self, side: Side) -> bool;

    /// Counts a write for this key, and says whether it may be made.
    fn may_write(&self, key: &Key) -> bool;

    /// A time that this cluster's clock has passed.
    fn server_time(&self, side: Side) -> Option<Timestamp>;

    /// Makes these the jobs that run on a machine's node.
    fn set_jobs(&self, machine: &str, node: Option<Name>, jobs: &[Job]);

    /// Reads one object, or `None` if the API server says that there is none.
    async fn get(&self, side: Side, resource: &Resource, name: &str) -> Result<Option<String>, Error>;

    async fn list(&self, side: Side, resource: &Resource, each: impl FnMut(&str)) -> Result<(), Error>;

    async fn write(&self, side: Side, resource: &Resource, name: &str, write: &Write) -> Result<String, Error>;
}

#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error(transparent)]
    Api(#[from] Error),
    #[error("something keeps undoing our writes")]
    Fight,
    #[error("the next call is to a cluster that this worker does not wait for")]
    OtherCluster,
}

/// Makes the call for a key. If its object has changed or gone, that is read instead, so that the next decision knows.
pub async fn make_call(visitor: &impl Visitor, key: &Key, call: &Call) -> Result<(), Unfinished> {
    let (side, resource, _) = call.target();
    if !visitor.may_call(side) {
        return Err(Unfinished::OtherCluster);
    }
    // Taken before the call, the UID tells which object is gone if the answer is that there is none.
    let uid = call.known(visitor.index().fleet()).map(|meta| meta.uid.clone());
    let mut reply = None;
    if let Some(write) = &call.write {
        if !visitor.may_write(key) {
            return Err(Unfinished::Fight);
        }
        match visitor.write(side, resource, &call.name, write).await {
            // The reply to a delete does not say whether finalizers keep the object.
            Ok(text) => reply = matches!(write, Write::Patch { .. }).then_some(text),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
    }
    if reply.is_none() {
        reply = visitor.get(side, resource, &call.name).await?;
    }
    Ok(visitor.index().take_reply(call, uid, reply.as_deref()).map_err(Error::from)?)
}
