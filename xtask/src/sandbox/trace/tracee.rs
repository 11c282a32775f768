//! One traced thread: stopping and resuming it, reading its system call, and reading and writing its memory.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{self, BufRead, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

use crate::files::PathComponentKind;
use crate::util::procfs::{self, Status};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Tracee(pub(super) Pid);

/// The kernel's `ptrace_syscall_info`, as it is at a seccomp stop or at the start of a call.
#[derive(Default)]
#[repr(C)]
pub(super) struct SystemCall {
    kind: u8,
    _padding: [u8; 7],
    _pointers: [u64; 2],
    pub(super) number: u64,
    pub(super) arguments: [u64; 6],
    /// The value that the seccomp filter passed to the tracer: as a rule, the call's index in `calls::all`.
    pub(super) position: u32,
}

/// With `PTRACE_O_TRACESYSGOOD`, the signal of a stop at the start or the end of a call.
pub(super) const AT_CALL: i32 = libc::SIGTRAP | 0x80;
const OPTIONS: i32 = libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_EXITKILL;
const GET_SYSCALL_INFO: libc::c_long = 0x420E;
/// No read crosses a multiple of this, as the page beyond may be unmapped.
const PAGE: u64 = 4096;

impl SystemCall {
    /// Whether the tracee is at the start of the call, and not at its end.
    pub(super) fn is_entry(&self) -> bool {
        const PTRACE_SYSCALL_INFO_ENTRY: u8 = 1;
        self.kind == PTRACE_SYSCALL_INFO_ENTRY
    }
}

impl Tracee {
    pub(super) fn id(self) -> u32 {
        self.0.as_raw_pid().cast_unsigned()
    }

    /// The name of the thread's folder in `/proc`. It differs from `id` if `/proc` belongs to an outer pid namespace.
    fn listed_id(self) -> io::Result<u32> {
        procfs::listed_id_of_tracee(self.id())
    }

    pub(super) fn seize(self) -> io::Result<()> {
        self.order(libc::PTRACE_SEIZE as _, OPTIONS)
    }

    /// Like [`Self::seize`], but the thread and its descendants are not killed when the tracer ends.
    pub(super) fn seize_loosely(self) -> io::Result<()> {
        self.order(libc::PTRACE_SEIZE as _, OPTIONS & !libc::PTRACE_O_EXITKILL)
    }

    pub(super) fn detach(self) {
        // The thread may have been killed meanwhile.
        let _ = self.order(libc::PTRACE_DETACH as _, 0);
    }

    /// Resumes the thread, and delivers `signal` unless that is 0. Errors are ignored, as the thread may be dead.
    pub(super) fn resume(self, signal: i32) {
        let _ = self.order(libc::PTRACE_CONT as _, signal);
    }

    /// Like [`Self::resume`], but the thread stops again at the next start or end of a system call.
    pub(super) fn run_to_call(self, signal: i32) {
        let _ = self.order(libc::PTRACE_SYSCALL as _, signal);
    }

    /// Leaves a thread that a signal has stopped in that state, until another signal continues it.
    pub(super) fn stay_stopped(self) {
        let _ = self.order(libc::PTRACE_LISTEN as _, 0);
    }

    /// Makes a ptrace request whose only argument is a number.
    fn order(self, request: libc::c_long, number: i32) -> io::Result<()> {
        // SAFETY: these requests read and write no memory of ours.
        check(unsafe {
            libc::syscall(libc::SYS_ptrace, request, self.0.as_raw_pid(), 0usize, libc::c_long::from(number))
        })
        .map(drop)
    }

    pub(super) fn call(self) -> io::Result<SystemCall> {
        let mut call = SystemCall::default();
        // SAFETY: the kernel writes at most the size that it is given, and any bytes make a valid `SystemCall`.
        check(unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                GET_SYSCALL_INFO,
                self.0.as_raw_pid(),
                size_of::<SystemCall>(),
                &raw mut call,
            )
        })?;
        Ok(call)
    }

    /// Gets or sets one of the thread's register sets, depending on `request`.
    ///
    /// # Safety
    ///
    /// For a request that writes to `value`, any bytes must make a valid `T`.
    pub(super) unsafe fn exchange<T>(self, request: libc::c_long, set: libc::c_int, value: &mut T) -> io::Result<()> {
        let mut place = libc::iovec { iov_base: std::ptr::from_mut(value).cast(), iov_len: size_of::<T>() };
        // SAFETY: the kernel stays within the length that it is given, and the caller vouches for the bytes.
        check(unsafe {
            libc::syscall(libc::SYS_ptrace, request, self.0.as_raw_pid(), libc::c_long::from(set), &raw mut place)
        })
        .map(drop)
    }

    pub(super) fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the kernel only reads `bytes`, within their length, and checks the other address itself.
        let written =
            unsafe { libc::process_vm_writev(self.0.as_raw_pid(), &raw const local, 1, &raw const remote, 1, 0) };
        if check(written as libc::c_long)? == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    pub(super) fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, within its length, and checks the other address itself.
        let read = unsafe { libc::process_vm_readv(self.0.as_raw_pid(), &raw const local, 1, &raw const remote, 1, 0) };
        check(read as libc::c_long)
    }

    /// The strings of a list such as `argv`, each with its address.
    pub(super) fn words(self, address: u64) -> io::Result<Vec<(u64, OsString)>> {
        let mut words = Vec::new();
        if address == 0 {
            return Ok(words);
        }
        let mut memory = PagedMemory { tracee: self, pages: HashMap::new(), address };
        loop {
            let mut pointer = [0; size_of::<u64>()];
            memory.address = address + (words.len() * pointer.len()) as u64;
            memory.read_exact(&mut pointer)?;
            memory.address = match u64::from_ne_bytes(pointer) {
                0 => return Ok(words),
                pointer => pointer,
            };
            let mut word = Vec::new();
            memory.read_until(0, &mut word)?;
            word.pop();
            words.push((u64::from_ne_bytes(pointer), OsString::from_vec(word)));
        }
    }

    /// The path at `address`, unless it is longer than the kernel takes.
    pub(super) fn path(self, mut address: u64) -> io::Result<PathBuf> {
        let mut bytes = Vec::new();
        while bytes.len() < libc::PATH_MAX as usize {
            let mut chunk = [0; 256];
            let wanted = chunk.len().min((PAGE - address % PAGE) as usize);
            let read = self.read(address, &mut chunk[..wanted])?;
            if let Ok(end) = std::ffi::CStr::from_bytes_until_nul(&chunk[..read]) {
                bytes.extend_from_slice(end.to_bytes());
                return Ok(OsString::from_vec(bytes).into());
            }
            bytes.extend_from_slice(&chunk[..read]);
            address += read as u64;
        }
        Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG))
    }

    /// The path of the thread's open `descriptor`, or of its working directory for `AT_FDCWD`.
    pub(super) fn folder(self, descriptor: i32) -> io::Result<PathBuf> {
        let entry = if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") };
        std::fs::read_link(format!("/proc/{}/{entry}", self.listed_id()?))
    }

    /// The inode of the thread's open `descriptor`. The kernel's tables of sockets name each by its inode.
    pub(super) fn inode_of(self, descriptor: i32) -> Option<u64> {
        Some(rustix::fs::stat(format!("/proc/{}/fd/{descriptor}", self.listed_id().ok()?)).ok()?.st_ino)
    }

    /// The kernel's name for the protocol of the thread's `socket`, such as `TCP` or `UDPv6`.
    pub(super) fn protocol_of(self, socket: i32) -> Option<String> {
        let path = format!("/proc/{}/fd/{socket}", self.listed_id().ok()?);
        let mut name = [0; 32];
        rustix::fs::getxattr(path, "system.sockprotoname", &mut name).ok()?;
        Some(std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    pub(super) fn program(self) -> io::Result<PathBuf> {
        std::fs::read_link(format!("/proc/{}/exe", self.listed_id()?))
    }

    /// Whether the thread's program was started with a variable of this `name`.
    pub(super) fn has_variable(self, name: &str) -> bool {
        let entries = self.listed_id().and_then(|id| std::fs::read(format!("/proc/{id}/environ"))).unwrap_or_default();
        entries.split(|byte| *byte == 0).any(|entry| entry.starts_with(format!("{name}=").as_bytes()))
    }

    /// True if this is an additional thread of a process, and not its main thread.
    pub(super) fn is_thread(self) -> bool {
        self.listed_id().is_ok_and(|id| Status::of(id).and_then(|status| status.number("Tgid")) != Some(id))
    }

    /// What this thread finds at `path`. `/proc/self` leads to the thread's own folder, and not to the tracer's.
    pub(super) fn step(self, path: &Path) -> PathComponentKind {
        if path.as_os_str() == "/proc/self" || path.as_os_str() == "/proc/thread-self" {
            return self
                .listed_id()
                .map_or(PathComponentKind::Missing, |id| PathComponentKind::Link(id.to_string().into()));
        }
        // One `readlink` tells a link, another kind of file and a missing path apart.
        match std::fs::read_link(path) {
            Ok(text) => PathComponentKind::Link(text),
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => PathComponentKind::Plain,
            Err(_) => PathComponentKind::Missing,
        }
    }

    /// The files that the process has mapped into memory. Just after `execve` these are its program and the loader.
    pub(super) fn mapped_files(self) -> io::Result<BTreeSet<PathBuf>> {
        let table = std::fs::read(format!("/proc/{}/maps", self.listed_id()?))?;
        let file =
            |line: &[u8]| Some(OsString::from_vec(line[line.iter().position(|byte| *byte == b'/')?..].to_vec()).into());
        Ok(table.split(|byte| *byte == b'\n').filter_map(file).collect())
    }
}

/// Reads a stopped thread's memory from `address` on. Each page is fetched once, as the strings of a list lie together.
struct PagedMemory {
    tracee: Tracee,
    pages: HashMap<u64, Vec<u8>>,
    address: u64,
}

impl BufRead for PagedMemory {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let offset = self.address % PAGE;
        let start = self.address - offset;
        if !self.pages.contains_key(&start) {
            let mut page = vec![0; PAGE as usize];
            self.tracee.read(start, &mut page)?;
            self.pages.insert(start, page);
        }
        Ok(&self.pages[&start][offset as usize..])
    }

    fn consume(&mut self, amount: usize) {
        self.address += amount as u64;
    }
}

impl Read for PagedMemory {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|amount| self.consume(*amount))
    }
}

fn check(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
