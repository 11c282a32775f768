//! A library that the loader puts into each program of a test or of an observed build, to learn what takes no system
//! call: which variables the program reads, and whether it reads the clock.
//!
//! It writes to a [`journal::Journal`] that all processes of the run share.

#![no_std]
// The compiler must not turn a loop of ours into a call of the `strlen` that we define.
#![no_builtins]

mod c;
mod calls;
#[path = "../journal.rs"]
mod journal;
mod notes;
mod program;
mod realpath;
mod spawn;

use core::ffi::{CStr, c_char, c_void};
use core::ptr::null;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        spawn::prepare();

        notes::announce();
    }
    on_load
};

/// # Safety
///
/// As for the C library's: `name` is a string, and no other thread changes the environment meanwhile.
#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller vouches for `name`.
    let name = unsafe { CStr::from_ptr(name) };
    if name.is_empty() || !notes::reads_variable(name.to_bytes()) {
        return null();
    }
    let entries = c::entries().chain(notes::entries_by_name_only());
    let mut values = entries.filter_map(|entry| entry.strip_prefix(name.to_bytes())?.strip_prefix(b"="));
    values.next().map_or(null(), |value| value.as_ptr().cast())
}

/// # Safety
///
/// As for [`getenv`]. The two differ only in privileged programs, which do not load this library.
#[unsafe(no_mangle)]
unsafe extern "C" fn secure_getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller's promises are the same.
    unsafe { getenv(name) }
}

/// Detects a listing of all variables: `std::env::vars` and the like call `strlen` on every entry, ours included.
///
/// # Safety
///
/// `text` is a string.
#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const c_char) -> usize {
    notes::measures(text);
    // SAFETY: the caller vouches for `text`.
    unsafe { c::bytes(text) }.len()
}

/// # Safety
///
/// As for the C library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    static THEIRS: c::OriginalFunction = c::OriginalFunction::new(c"malloc");
    notes::allocates(size);
    // SAFETY: the next library's `malloc` has this type.
    unsafe { THEIRS.function::<unsafe extern "C" fn(usize) -> *mut c_void>()(size) }
}

/// GCC's address sanitizer otherwise refuses to start where a library is preloaded.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    c::abort()
}
