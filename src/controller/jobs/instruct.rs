//! The job that tells a node's collector to keep the pods' files, or to remove them.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{
    collectors::{Order, Unreached},
    workplace::Workplace,
};
use crate::{
    api::pauses,
    capture::protocol::Keep,
    hold::{JobReport, Wish},
};

const PAUSES: ExponentialBuilder = pauses(Duration::from_secs(1), Duration::from_mins(1));

pub async fn run(place: Workplace, wish: Wish) {
    match wish {
        Wish::Follow | Wish::Keep => keep(&place, wish).await,
        Wish::Clean { was_told_to_keep } => {
            let problem = clean(&place, was_told_to_keep).await;
            place.report(JobReport::Instructed(wish, problem));
        }
    }
}

/// Reports after the first attempt, so that a drain can go on, and tries until the order is through.
async fn keep(place: &Workplace, wish: Wish) {
    let order = Order::Keep(Keep { follow: Some(wish == Wish::Follow), capture: None });
    let (collectors, mut pauses) = (&place.homes.collectors, PAUSES.build());
    let mut is_through = collectors.order(&place.node, &order, !place.is_kubelet_silent()).await.is_ok();
    // The capture says what went wrong.
    place.report(JobReport::Instructed(wish, None));
    while !is_through {
        collectors.pause(&place.node, pauses.next().unwrap_or_default()).await;
        is_through = collectors.order(&place.node, &order, !place.is_kubelet_silent()).await.is_ok();
    }
}

/// Returns why files may be left on the node.
async fn clean(place: &Workplace, was_told_to_keep: bool) -> Option<String> {
    let collectors = &place.homes.collectors;
    match collectors.order(&place.node, &Order::Clean, was_told_to_keep).await {
        // Without a pod no collector has ever run there, or none can any longer.
        Ok(_) | Err(Unreached::NoPod) => None,
        Err(Unreached::NotRunning(why) | Unreached::NoAnswer(why)) => Some(why).filter(|_| was_told_to_keep),
    }
}
