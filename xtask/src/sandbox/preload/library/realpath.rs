//! A quicker `realpath`, for an observed build.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;

use crate::c::{OriginalFunction, close, open, readlinkat, snprintf, strdup};

/// An invalid descriptor that marks a call which need not be traced. The tracer's `filter.rs` lets such a call pass.
const UNTRACED: c_int = -0x7275;

const PATH_MAX: usize = 4096;
/// The flags `O_PATH | O_CLOEXEC` on x86-64 and aarch64. With them, `open` finds a file without opening its content.
const ONLY_FIND: c_int = 0o1200_0000;

/// Resolves `path` with one traced call, and leaves errors to the C library's `realpath`. That function makes a call
/// for each component of the path, which would cause most of a compiler's stops in the tracer.
///
/// # Safety
///
/// As for the C library's: `path` is a string, and `resolved` is null or has room for `PATH_MAX` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *const c_char {
    static THEIRS: OriginalFunction = OriginalFunction::new(c"realpath");
    let mut own = [0; PATH_MAX];
    let buffer = if resolved.is_null() { own.as_mut_ptr() } else { resolved };
    // SAFETY: `buffer` has that room, and the next library's `realpath` has this type.
    unsafe {
        let theirs: unsafe extern "C" fn(*const c_char, *mut c_char) -> *const c_char = THEIRS.function();
        if !(crate::notes::is_build() && resolve(path, buffer)) && theirs(path, buffer).is_null() {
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
        let length = readlinkat(UNTRACED, link.as_ptr(), resolved, PATH_MAX);
        close(descriptor);
        if !(1..PATH_MAX as isize).contains(&length) {
            return false;
        }
        *resolved.offset(length) = 0;
        // A pipe has no path, and the path of a removed file ends in `(deleted)`.
        matches!(CStr::from_ptr(resolved).to_bytes(), text @ [b'/', ..] if text.last() != Some(&b')'))
    }
}
