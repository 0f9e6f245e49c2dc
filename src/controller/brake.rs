//! Keeps a fight with another program from hurting the API server.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::{base::lock, index::Key};

/// Slows the writes to one machine when something keeps undoing them.
#[derive(Default)]
pub struct Brake(Mutex<HashMap<Key, (Instant, u32)>>);

impl Brake {
    const WINDOW: Duration = Duration::from_secs(10);
    const WRITES: u32 = 60;

    pub fn allows(&self, key: &Key) -> bool {
        let mut windows = lock(&self.0);
        if windows.len() == windows.capacity() {
            windows.retain(|_, (opened, _)| opened.elapsed() < Self::WINDOW);
        }
        let (opened, writes) = windows.entry(key.clone()).or_insert_with(|| (Instant::now(), 0));
        if opened.elapsed() >= Self::WINDOW {
            (*opened, *writes) = (Instant::now(), 0);
        }
        *writes += 1;
        *writes <= Self::WRITES
    }
}
