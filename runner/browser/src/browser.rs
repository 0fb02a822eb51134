//! The agent's browser: started when it is needed, with a tab for each conversation, and closed when idle.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard, Semaphore, SemaphorePermit, watch};
use tokio::time::timeout;

use crate::chromium::Chromium;
use crate::error::{Error, Result};
use crate::tab::Tab;

/// Each tab costs a process and some twenty threads. The one used longest ago makes room.
const MAX_TABS: u32 = 6;

const IDLE: Duration = Duration::from_secs(10 * 60);

pub struct Browser {
    running: Mutex<Option<Arc<Chromium>>>,
    /// The most recently used comes last.
    slots: parking_lot::Mutex<Vec<Slot>>,
    /// One for each call under way, so that some tab is always free to make room.
    places: Semaphore,
    used: watch::Sender<()>,
}

struct Slot {
    conversation: Option<String>,
    tab: Arc<Mutex<Option<Tab>>>,
}

/// One call's sole use of its conversation's tab.
pub struct Turn<'a> {
    tab: OwnedMappedMutexGuard<Option<Tab>, Tab>,
    used: &'a watch::Sender<()>,
    _place: SemaphorePermit<'a>,
}

impl Default for Browser {
    fn default() -> Self {
        let (running, slots, used) = Default::default();
        Self { running, slots, places: Semaphore::new(MAX_TABS as usize), used }
    }
}

impl Browser {
    /// Waits for a conversation's tab to be free. One that has crashed or is stuck is replaced, and says so.
    /// So is the whole browser, if `program` is no longer the one that runs.
    pub async fn turn(
        self: &Arc<Self>,
        conversation: Option<&str>,
        program: Option<&str>,
    ) -> Result<Turn<'_>> {
        if let Some(running) = &*self.running.lock().await
            && running.program.as_deref() != program
        {
            running.close().await;
        }
        let place = self.places.acquire().await.map_err(|_| Error::Gone)?;
        let mut slot = self.slot(conversation).lock_owned().await;
        let is_usable = match slot.as_mut() {
            Some(tab) => tab.resume().await,
            None => false,
        };
        if !is_usable {
            // As a task, so that a cancel cannot leave a page that belongs to no tab.
            let opening = tokio::spawn(Tab::new(self.chromium(program).await?));
            let tab = opening.await.map_err(|_| Error::Gone)??;
            if slot.is_some() {
                tab.note(
                    "The browser or its tab crashed or hung and was restarted, so page state \
                     was lost. Logins are kept.",
                );
            }
            *slot = Some(tab);
        }
        let tab = OwnedMutexGuard::try_map(slot, Option::as_mut).map_err(|_| Error::Gone)?;
        Ok(Turn { tab, used: &self.used, _place: place })
    }

    /// The port on loopback at which Chromium takes orders, if it runs.
    pub async fn control_port(&self) -> Option<u16> {
        self.running.lock().await.as_ref()?.control_port()
    }

    /// Ends Chromium gracefully, so that it saves its profile. The next turn starts it again.
    pub async fn close(&self) {
        let mut running = self.running.lock().await;
        if let Some(chromium) = running.take() {
            chromium.close().await;
        }
        self.slots.lock().clear();
    }

    fn slot(&self, conversation: Option<&str>) -> Arc<Mutex<Option<Tab>>> {
        let mut slots = self.slots.lock();
        let slot = match slots.iter().position(|slot| slot.conversation.as_deref() == conversation) {
            Some(index) => slots.remove(index),
            None => Slot { conversation: conversation.map(str::to_owned), tab: Arc::default() },
        };
        if slots.len() >= MAX_TABS as usize
            && let Some(unused) = slots.iter().position(|slot| Arc::strong_count(&slot.tab) == 1)
        {
            slots.remove(unused);
        }
        let tab = slot.tab.clone();
        slots.push(slot);
        tab
    }

    async fn chromium(self: &Arc<Self>, program: Option<&str>) -> Result<Arc<Chromium>> {
        let mut running = self.running.lock().await;
        match running.as_ref() {
            Some(chromium) if chromium.responds().await => return Ok(chromium.clone()),
            Some(broken) => broken.close().await,
            None => {}
        }
        let chromium = Arc::new(Chromium::start(program).await?);
        if running.replace(chromium.clone()).is_none() {
            tokio::spawn(self.clone().close_when_idle());
        }
        Ok(chromium)
    }

    async fn close_when_idle(self: Arc<Self>) {
        let mut used = self.used.subscribe();
        loop {
            if timeout(IDLE, used.changed()).await.is_err()
                && let Ok(_every_place) = self.places.try_acquire_many(MAX_TABS)
            {
                return self.close().await;
            }
        }
    }
}

impl Deref for Turn<'_> {
    type Target = Tab;

    fn deref(&self) -> &Tab {
        &self.tab
    }
}

impl DerefMut for Turn<'_> {
    fn deref_mut(&mut self) -> &mut Tab {
        &mut self.tab
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.tab.pause();
        self.used.send_replace(());
    }
}
