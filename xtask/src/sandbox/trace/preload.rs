//! A library that the loader puts into each program of an observed build, to tell which variables it reads.
//!
//! To read a variable takes no system call. So this `getenv` makes one that the tracer stops at, and that does nothing.
//! Its `realpath` is only quicker.

#![no_std]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null;

/// No descriptor has this number. `filter.rs`, beside this file, knows it too.
const TELLS: c_int = -0x7275;
/// The start of the entry by which the tracer alone has this library loaded.
const OWN_ENTRY: &[u8] = b"LD_PRELOAD=/proc/";

const PATH_MAX: usize = 4096;
/// `O_PATH | O_CLOEXEC`, on x86-64 and aarch64.
const ONLY_FIND: c_int = 0o1200_0000;

#[link(name = "dl")]
unsafe extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> *const c_void;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn readlinkat(folder: c_int, path: *const c_char, text: *mut c_char, size: usize) -> isize;
    fn snprintf(text: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    fn strdup(text: *const c_char) -> *const c_char;
    static mut environ: *const *const c_char;
    safe fn __errno_location() -> *mut c_int;
    fn faccessat(folder: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int;
}

/// The empty name says that a program has loaded this library.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn announce() {
        tell(c"");
    }
    announce
};

fn tell(name: &CStr) {
    // SAFETY: the call only reads the string, and `errno` is this thread's own.
    unsafe {
        let errno = *__errno_location();
        faccessat(TELLS, name.as_ptr(), 0, 0);
        *__errno_location() = errno;
    }
}

/// # Safety
///
/// As for the C library's: `name` is a string, and no other thread changes the environment meanwhile.
#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller vouches for `name`, and `environ` is null or a list of strings that ends with null.
    unsafe {
        let (name, mut next) = (CStr::from_ptr(name), environ);
        if name.is_empty() {
            return null();
        }
        tell(name);
        while !next.is_null() && !(*next).is_null() {
            let entry = CStr::from_ptr(*next).to_bytes();
            if let Some([b'=', value @ ..]) = entry.strip_prefix(name.to_bytes())
                && !entry.starts_with(OWN_ENTRY)
            {
                return value.as_ptr().cast();
            }
            next = next.add(1);
        }
        null()
    }
}

/// # Safety
///
/// As for [`getenv`], from which it differs only in programs that load no such library as this.
#[unsafe(no_mangle)]
unsafe extern "C" fn secure_getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller's promises are the same.
    unsafe { getenv(name) }
}

/// The C library's asks about each component of the path, which makes up most of a compiler's stops. This one has the
/// kernel resolve it in one, and leaves each error to the other.
///
/// # Safety
///
/// As for the C library's: `path` is a string, and `resolved` is null or has room for `PATH_MAX` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *const c_char {
    const NEXT: isize = -1;
    let mut own = [0; PATH_MAX];
    let buffer = if resolved.is_null() { own.as_mut_ptr() } else { resolved };
    // SAFETY: `buffer` has that room, and the next library's `realpath` has this type.
    unsafe {
        if !resolve(path, buffer) {
            let theirs: unsafe extern "C" fn(*const c_char, *mut c_char) -> *const c_char =
                core::mem::transmute(dlsym(NEXT, c"realpath".as_ptr()));
            if theirs(path, buffer).is_null() {
                return null();
            }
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

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
