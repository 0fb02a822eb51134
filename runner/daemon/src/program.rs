//! Starting the programs that tools run, as a shell's commands are started.

use std::ffi::OsStr;
use std::io;

use gangway_protocol::programs::Program;
use tokio::process::{Child, Command};

use crate::context::Context;
use crate::shell::{UNATTENDED, identity};
use crate::system;

impl Context {
    /// With the agent's variables, in the conversation's folder, and in a session of its own.
    pub fn command(&self, path: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(path);
        command.envs(identity()).envs(UNATTENDED).envs(self.environment());
        command.current_dir(self.working_directory()).kill_on_drop(true);
        system::in_new_session(&mut command);
        command
    }

    /// Starts a program once `prepare` has given it its arguments and streams. An error says what to do.
    pub fn start(
        &self,
        program: Program,
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> io::Result<Child> {
        let chosen = self.programs().get(&program);
        let path = chosen.map_or(program.usual_name(), String::as_str);
        spawn(prepare(&mut self.command(path))).map_err(|error| match (error.kind(), chosen) {
            (io::ErrorKind::NotFound, Some(_)) => {
                io::Error::other(format!("{path}, which the `programs` setting names, does not exist"))
            }
            (io::ErrorKind::NotFound, None) => {
                io::Error::other(format!("`{path}` is missing, so {}", program.remedy()))
            }
            _ => error,
        })
    }
}

/// The process is the kernel's first choice when memory runs out.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => {
            io::Error::other("the sandbox is at its limit of processes (the `pids` setting)")
        }
        _ => error,
    })?;
    child.id().inspect(|id| system::prefer_as_memory_victim(*id));
    Ok(child)
}
