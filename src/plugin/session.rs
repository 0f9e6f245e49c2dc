//! What every command works with.

use std::{rc::Rc, sync::OnceLock};

use super::{clock::Clock, followed::Followed, scope::Scope, terminal::Terminal};
use crate::hold::Carrier;

pub struct Session {
    pub scope: Scope,
    /// Whose names this session deals with. A command line that names both Nodes and Machines has one for each.
    pub carrier: Carrier,
    pub usual_carrier: Carrier,
    pub case_namespace: String,
    pub is_case_namespace_a_guess: bool,
    pub clock: Clock,
    pub terminal: Rc<Terminal>,
    /// The objects that the command has changed, if they are so many that they share a watch.
    pub followed: OnceLock<Followed>,
    pub user: tokio::sync::OnceCell<Option<String>>,
}
