//! What the library does in an observed build: it talks to the tracer.
//!
//! To read a variable takes no system call. So [`tell`] makes one that the tracer stops at, and that does nothing.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::c::{__errno_location, Next, close, entries, faccessat, holds, open, readlinkat, snprintf, strdup};

/// No descriptor has this number. The tracer's `filter.rs` knows it too.
const TELLS: c_int = -0x7275;
/// The start of the entry by which the tracer alone has this library loaded.
pub const TRACERS_ENTRY: &[u8] = b"LD_PRELOAD=/proc/";

const PATH_MAX: usize = 4096;
/// `O_PATH | O_CLOEXEC`, on x86-64 and aarch64.
const ONLY_FIND: c_int = 0o1200_0000;

/// Whether the tracer of a build has put this library into `LD_PRELOAD`, alone or after the user's own.
pub fn is_in_observed_build() -> bool {
    // The first answer stands, as the program may go on to change its variables.
    static WAS_ASKED: AtomicBool = AtomicBool::new(false);
    static ANSWER: AtomicBool = AtomicBool::new(false);
    if !WAS_ASKED.swap(true, Relaxed) {
        let is_tracers = |entry: &[u8]| entry.starts_with(TRACERS_ENTRY) || holds(entry, b":/proc/");
        ANSWER.store(entries().any(|entry| entry.starts_with(b"LD_PRELOAD=") && is_tracers(entry)), Relaxed);
    }
    ANSWER.load(Relaxed)
}

/// Tells the tracer that the program reads this variable. The empty name says that it has loaded this library.
pub fn tell(name: &CStr) {
    // SAFETY: the call only reads the string, and `errno` is this thread's own.
    unsafe {
        let errno = *__errno_location();
        faccessat(TELLS, name.as_ptr(), 0, 0);
        *__errno_location() = errno;
    }
}

/// The C library's `realpath` asks about each component of the path, which makes up most of a compiler's stops. This one
/// has the kernel resolve the path in one call, and leaves each error to the C library.
///
/// # Safety
///
/// As for the C library's: `path` is a string, and `resolved` is null or has room for `PATH_MAX` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *const c_char {
    static THEIRS: Next = Next::new(c"realpath");
    let mut own = [0; PATH_MAX];
    let buffer = if resolved.is_null() { own.as_mut_ptr() } else { resolved };
    // SAFETY: `buffer` has that room, and the next library's `realpath` has this type.
    unsafe {
        let theirs: unsafe extern "C" fn(*const c_char, *mut c_char) -> *const c_char = THEIRS.function();
        if !(is_in_observed_build() && resolve(path, buffer)) && theirs(path, buffer).is_null() {
            return null();
        }
        if resolved.is_null() { strdup(buffer) } else { resolved }
    }
}

/// # Safety
///
/// `path` is a string or null, and `resolved` has room for `PATH_MAX` bytes.
unsafe fn resolve(path: *const c_char, resolved: *mut c_char) -> bool {
    let mut link = [0; 64];
    // SAFETY: each buffer is given with its size, the descriptor is our own, and the text is ended before it is read.
    unsafe {
        let descriptor @ 0.. = open(path, ONLY_FIND) else { return false };
        snprintf(link.as_mut_ptr(), link.len(), c"/proc/thread-self/fd/%d".as_ptr(), descriptor);
        let length = readlinkat(TELLS, link.as_ptr(), resolved, PATH_MAX);
        close(descriptor);
        if !(1..PATH_MAX as isize).contains(&length) {
            return false;
        }
        *resolved.offset(length) = 0;
        // A pipe has no path, and a file that is gone gets `(deleted)` after its own.
        matches!(CStr::from_ptr(resolved).to_bytes(), text @ [b'/', ..] if text.last() != Some(&b')'))
    }
}
