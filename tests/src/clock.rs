//! A clock for a bridge that a test can set. libfaketime shifts the time of day, and timers run as ever.

use std::path::PathBuf;

use jiff::Timestamp;
use tempfile::TempDir;

use crate::bridge::Setup;

pub struct Clock(TempDir);

impl Clock {
    pub fn starting_at(time: &str) -> Self {
        let clock = Self(tempfile::tempdir().unwrap());
        clock.set(time);
        clock
    }

    pub fn install(&self, setup: Setup) -> Setup {
        let in_debian = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let places = [&in_debian, "/usr/lib64", "/usr/lib"]
            .map(|folder| format!("{folder}/faketime/libfaketimeMT.so.1"));
        let library = places.iter().find(|path| std::fs::exists(path).unwrap());
        setup
            .env("LD_PRELOAD", library.expect("libfaketime is missing: run the tests with tests/run"))
            .env("FAKETIME_TIMESTAMP_FILE", self.file().to_str().unwrap())
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("FAKETIME_DISABLE_SHM", "1")
            .env("NO_FAKE_STAT", "1")
    }

    /// It runs on from there.
    pub fn set(&self, time: &str) {
        let offset = time.parse::<Timestamp>().unwrap().as_second() - Timestamp::now().as_second();
        // By rename, since the bridge may be reading it.
        let draft = self.0.path().join("draft");
        std::fs::write(&draft, format!("{offset:+}\n")).unwrap();
        std::fs::rename(draft, self.file()).unwrap();
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("offset")
    }
}
