//! The system calls that need care.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::CapabilitySet;

/// Gives up `NET_ADMIN` for this thread and all that it starts, for good. Call it before any other thread exists.
pub fn drop_network_administration() -> io::Result<()> {
    let mut sets = rustix::thread::capabilities(None)?;
    if rustix::thread::capability_is_in_bounding_set(CapabilitySet::NET_ADMIN)? {
        rustix::thread::remove_capability_from_bounding_set(CapabilitySet::NET_ADMIN)?;
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(CapabilitySet::NET_ADMIN);
    }
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

/// Adds to the environment of all that the runner starts. Call it before any other thread exists.
pub fn set_variables(variables: Vec<(&str, String)>) {
    for (name, value) in variables {
        // SAFETY: There is no other thread that could be reading the environment.
        unsafe { std::env::set_var(name, value) };
    }
}

/// Reaps the dead children of the calling thread alone.
///
/// The kernel hands orphans to the first thread of process 1. That thread starts nothing, so it can reap all it
/// has without taking an exit status from the threads that wait for their own children.
pub fn reap_children_of_this_thread() {
    let options = WaitOptions::NOHANG | WaitOptions::from_bits_retain(libc::__WNOTHREAD.cast_unsigned());
    while let Ok(Some(_)) = rustix::process::wait(options) {}
}

/// Makes signals from inside the sandbox harmless. The kernel spares process 1 those that it has no handler for,
/// but not one that comes while it is blocked, as signals briefly are around other handlers and new processes.
/// Unlike ignoring them, a handler does not pass to the programs that the runner starts.
pub fn withstand_signals() {
    extern "C" fn shrug(signal: libc::c_int, about: *mut libc::siginfo_t, _: *mut libc::c_void) {
        let is_fault =
            matches!(signal, libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE | libc::SIGTRAP);
        // SAFETY: The kernel passes a valid pointer, and `signal` may be called in a handler.
        unsafe {
            // A fault of the runner's own would come back for ever.
            if is_fault && (*about).si_code > 0 {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
    }
    for signal in (1..=libc::SIGRTMAX())
        .filter(|signal| ![libc::SIGCHLD, libc::SIGTERM, libc::SIGPIPE].contains(signal))
    {
        // SAFETY: All zeros is a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` calls for.
        // The call fails, harmlessly, for the signals that cannot be handled.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = shrug as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            // Or a burst of signals would pile handlers on the stack.
            libc::sigfillset(&raw mut action.sa_mask);
            libc::sigaction(signal, &raw const action, std::ptr::null_mut());
        }
    }
}

/// Resolves when the engine asks the container to stop. The same signal from inside the sandbox is ignored.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let (heard, tell) = std::os::unix::net::UnixStream::pair()?;
    heard.set_nonblocking(true)?;
    tell.set_nonblocking(true)?;
    let heard = tokio::net::UnixStream::from_std(heard)?;
    let on_signal = move |signal: &libc::siginfo_t| {
        // SAFETY: The sender's id is the field in use for `SI_USER`. The kernel fills it in, and leaves it zero
        // for a sender outside this PID namespace.
        if signal.si_code == libc::SI_USER && unsafe { signal.si_pid() } == 0 {
            let _ = rustix::io::write(&tell, &[0]);
        }
    };
    // SAFETY: The handler makes one `write` call, which is safe in a signal handler, and cannot panic.
    unsafe { signal_hook_registry::register_sigaction(libc::SIGTERM, on_signal) }?;
    Ok(async move { while heard.readable().await.is_ok() && heard.try_read(&mut [0]).is_err() {} })
}

/// Makes a process, and what it starts from now on, die before the runner when memory runs out.
pub fn prefer_as_memory_victim(process: u32) {
    // The process may be gone already.
    let _ = std::fs::write(format!("/proc/{process}/oom_score_adj"), "1000");
}

/// How many of the sandbox's processes the kernel has killed for lack of memory.
pub fn memory_kills() -> u64 {
    static FILE: LazyLock<Option<File>> =
        LazyLock::new(|| control_file(["memory.events", "memory/memory.oom_control"]));
    count_in(FILE.as_ref(), "oom_kill ").unwrap_or(0)
}

/// How many processes and threads could not start because of the sandbox's limit.
pub fn refused_forks() -> u64 {
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| control_file(["pids.events", "pids/pids.events"]));
    count_in(FILE.as_ref(), "max ").unwrap_or(0)
}

pub fn counter(path: &str, name: &str) -> Option<u64> {
    count_in(File::open(path).ok().as_ref(), name)
}

/// By its names in version 2 and version 1 of control groups. Those that every command reads are kept open.
fn control_file(names: [&str; 2]) -> Option<File> {
    names.into_iter().find_map(|name| File::open(format!("/sys/fs/cgroup/{name}")).ok())
}

fn count_in(file: Option<&File>, name: &str) -> Option<u64> {
    let mut text = [0; 1_024];
    let length = file?.read_at(&mut text, 0).ok()?;
    str::from_utf8(&text[..length]).ok()?.lines().find_map(|line| line.strip_prefix(name)?.parse().ok())
}

/// The sandbox's memory limit in bytes.
pub fn memory_limit() -> Option<u64> {
    count_in(control_file(["memory.max", "memory/memory.limit_in_bytes"]).as_ref(), "")
}

/// Has a command's process lead a session of its own.
pub fn in_new_session(command: &mut tokio::process::Command) {
    // SAFETY: The closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(lead_new_session) };
}

/// Gives a command's process a fourth stream, as descriptor 3.
pub fn pass_descriptor(command: &mut tokio::process::Command, stream: OwnedFd) {
    let pass = move || {
        // SAFETY: The call touches no memory. What it replaces is the runner's own descriptor 3, which has been
        // open since boot and would be closed for the new program anyway.
        if unsafe { libc::dup2(stream.as_raw_fd(), 3) } < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    // SAFETY: The closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(pass) };
}

/// Through libc, since some releases of gVisor return 0 here, which rustix takes for a process id.
fn lead_new_session() -> io::Result<()> {
    // SAFETY: The call takes no arguments, and touches no memory.
    if unsafe { libc::setsid() } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The processes that descend from a session's leader, unless they have left on purpose. A process group would miss
/// those under `timeout` or job control, which make groups of their own.
#[derive(Clone, Copy)]
pub struct Session(pub u32);

impl Session {
    /// Returns whether any process was there to get it.
    pub fn signal(self, signal: Signal) -> bool {
        let mut groups: Vec<_> = self.groups().collect();
        // The leader's first, or its script would go on to the next command as the others end.
        groups.sort_by_key(|group| (group.as_raw_pid().cast_unsigned() != self.0, group.as_raw_pid()));
        groups.dedup();
        // Whole groups, since a process may fork between being found and being signalled.
        groups.into_iter().filter(|group| rustix::process::kill_process_group(*group, signal).is_ok()).count()
            > 0
    }

    pub fn is_empty(self) -> bool {
        self.groups().next().is_none()
    }

    fn groups(self) -> impl Iterator<Item = Pid> {
        std::fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .filter_map(move |entry| self.group_of(&std::fs::read(entry.ok()?.path().join("stat")).ok()?))
    }

    /// Reads `pid (name) state parent group session …`, in which the name may hold anything.
    fn group_of(self, stat: &[u8]) -> Option<Pid> {
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = after_name.split_whitespace().skip(2);
        let (group, session) = (fields.next()?.parse().ok()?, fields.next()?.parse::<u32>().ok()?);
        Pid::from_raw(group).filter(|_| session == self.0)
    }
}
