//! The connections to both clusters.

use super::Api;
use crate::installation::Side;

#[derive(Clone)]
pub struct Clusters {
    pub control: Api,
    pub target: Api,
}

impl Clusters {
    pub fn api(&self, side: Side) -> &Api {
        match side {
            Side::Control => &self.control,
            Side::Target => &self.target,
        }
    }

    pub fn map(&self, change: impl Fn(&Api, Side) -> Api) -> Self {
        Self { control: change(&self.control, Side::Control), target: change(&self.target, Side::Target) }
    }
}
