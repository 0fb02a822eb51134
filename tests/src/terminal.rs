//! A `gangway` command on a real pseudo-terminal.

use pty_process::{Pts, Pty, Size};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::time::timeout;

use crate::PATIENCE;
use crate::bridge::Install;

pub struct Terminal {
    pub pty: Pty,
    device: Pts,
    pub command: Child,
}

impl Terminal {
    pub fn run(install: &Install, arguments: &[&str], key: &str) -> Self {
        let (pty, device) = pty_process::open().unwrap();
        pty.resize(Size::new(30, 100)).unwrap();
        let command = pty_process::Command::new(install.command(&[]).get_program())
            .args(arguments)
            .current_dir(install.folder())
            .env_clear()
            .envs([("GANGWAY_API_KEY", key), ("TERM", "vt100")])
            .kill_on_drop(true)
            .spawn_borrowed(&device);
        Self { pty, device, command: command.unwrap() }
    }

    pub async fn press(&mut self, keys: &str) -> &mut Self {
        self.pty.write_all(keys.as_bytes()).await.unwrap();
        self
    }

    /// Reads up to this text, and returns all that was read.
    pub async fn expect(&mut self, text: &str) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(text.as_bytes()) {
            let byte = timeout(PATIENCE / 4, self.pty.read_u8()).await;
            shown.push(byte.unwrap_or_else(|_| panic!("no {text:?} in {}", shown.escape_ascii())).unwrap());
        }
        String::from_utf8_lossy(&shown).into_owned()
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ICANON)
    }

    pub async fn assert_ends_restored_with(mut self, exit_code: i32) {
        assert_eq!(timeout(PATIENCE, self.command.wait()).await.unwrap().unwrap().code(), Some(exit_code));
        assert!(!self.is_raw());
    }
}
