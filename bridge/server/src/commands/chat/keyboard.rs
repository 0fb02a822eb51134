//! Reading a line in a way that can be given up. A line editor's read would go on, and take the next line.

use std::io::{self, IsTerminal};

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, QueueSelector};
use tokio::net::unix::pipe::Receiver;

/// A terminal holds no longer line.
const MAX_LINE_BYTES: usize = 4_096;

/// A terminal that does not block is read as a pipe is.
pub struct Keyboard(Receiver);

impl Keyboard {
    /// `None` unless a person can see a prompt and answer it. Standard input may well be a pipe.
    pub fn open() -> Option<Self> {
        // Opened anew, since making standard input non-blocking would do so for the shell too.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let terminal = rustix::fs::open("/dev/tty", flags, Mode::empty()).ok()?;
        let is_in_foreground = termios::tcgetpgrp(&terminal) == Ok(rustix::process::getpgrp());
        let terminal = (is_in_foreground && io::stderr().is_terminal()).then_some(terminal)?;
        Receiver::from_owned_fd_unchecked(terminal).ok().map(Self)
    }

    /// Forgets what has been typed so far.
    pub fn discard(&self) -> io::Result<()> {
        Ok(termios::tcflush(&self.0, QueueSelector::IFlush)?)
    }

    /// `None` after Ctrl-D.
    pub async fn line(&self) -> io::Result<Option<String>> {
        let mut line = [0; MAX_LINE_BYTES];
        let length = loop {
            self.0.readable().await?;
            match self.0.try_read(&mut line) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => break read?,
            }
        };
        Ok((length > 0).then(|| String::from_utf8_lossy(&line[..length]).trim().to_owned()))
    }
}
