//! A Chromium on this host fails its requests whenever an interface comes or goes, as one does with each container that
//! has a network. So the tests that drive one keep apart from the tests that make those.

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

static INTERFACES: RwLock<()> = RwLock::const_new(());

/// To be held until the test's containers and networks are gone.
pub async fn change() -> RwLockReadGuard<'static, ()> {
    INTERFACES.read().await
}

pub async fn keep_still() -> RwLockWriteGuard<'static, ()> {
    INTERFACES.write().await
}
