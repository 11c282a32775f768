//! A library that the loader puts into each program of an observed build, to tell which variables it reads.
//!
//! To read a variable takes no system call. So this `getenv` makes one that the tracer stops at, and that does nothing.

#![no_std]

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;

/// No descriptor has this number. `build.rs`, beside this file, knows it too.
const TELLS: c_int = -0x7275;
/// The start of the entry by which the tracer alone has this library loaded.
const OWN_ENTRY: &[u8] = b"LD_PRELOAD=/proc/";

unsafe extern "C" {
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

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
