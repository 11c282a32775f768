//! Bindings to the parts of the C library that this library uses.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// A list of strings that ends with null, such as `environ`.
pub type Strings = *const *const c_char;

/// The start of the loader's `dl_phdr_info`.
#[repr(C)]
pub struct LoadedObject {
    pub base: usize,
    pub name: *const c_char,
    pub segments: *const Segment,
    pub segment_count: u16,
}

/// ELF's `Elf64_Phdr`.
#[repr(C)]
pub struct Segment {
    pub kind: u32,
    _flags_and_offset: [u32; 3],
    pub address: usize,
    _sizes: [u64; 4],
}

#[link(name = "dl")]
unsafe extern "C" {
    pub static mut environ: Strings;
    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn abort() -> !;
    pub fn close(descriptor: c_int) -> c_int;
    pub fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int,
        with: *mut c_void,
    ) -> c_int;
    fn dlsym(library: isize, name: *const c_char) -> *mut c_void;

    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn geteuid() -> c_uint;
    fn memmem(all: *const u8, length: usize, part: *const u8, part_length: usize) -> *const u8;
    pub fn mmap(at: *mut c_void, size: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut c_void;
    pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub fn readlinkat(folder: c_int, path: *const c_char, text: *mut c_char, size: usize) -> isize;
    pub fn snprintf(text: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    pub fn syscall(number: i64, ...) -> i64;
    pub fn strdup(text: *const c_char) -> *const c_char;
    fn strchr(text: *const c_char, byte: c_int) -> *const c_char;
}

/// The original function that one of this library's functions overrides. It is looked up with `RTLD_NEXT`.
pub struct OriginalFunction {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl OriginalFunction {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    pub fn address(&self) -> *mut c_void {
        const RTLD_NEXT: isize = -1;
        if self.address.load(Relaxed).is_null() {
            // SAFETY: the name is a string.
            self.address.store(unsafe { dlsym(RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        self.address.load(Relaxed)
    }

    /// # Safety
    ///
    /// `F` is a pointer to a function of the type that the C library gives this name.
    pub unsafe fn function<F>(&self) -> F {
        // SAFETY: the caller vouches for the type.
        unsafe { core::mem::transmute_copy(&self.address()) }
    }
}

/// The bytes of a string, found without a call of `strlen`.
///
/// # Safety
///
/// `text` is a string that outlives the result.
pub unsafe fn bytes<'t>(text: *const c_char) -> &'t [u8] {
    // SAFETY: `strchr` finds the string's end.
    unsafe { core::slice::from_raw_parts(text.cast(), strchr(text, 0).addr() - text.addr()) }
}

/// # Safety
///
/// `list` is null or a list of strings that ends with null, and nothing changes it while the result is used.
pub unsafe fn strings(list: Strings) -> impl Iterator<Item = &'static [u8]> {
    // SAFETY: the walk stops at the null that ends the list.
    (0..).map_while(move |at| unsafe { (!list.is_null() && !(*list.add(at)).is_null()).then(|| bytes(*list.add(at))) })
}

/// Each `NAME=VALUE` of the environment.
pub fn entries() -> impl Iterator<Item = &'static [u8]> {
    // SAFETY: `environ` is such a list. A program that changes it while another thread reads it is at fault anyway.
    unsafe { strings(environ) }
}

pub fn holds(all: &[u8], part: &[u8]) -> bool {
    // SAFETY: each slice is given with its length.
    !unsafe { memmem(all.as_ptr(), all.len(), part.as_ptr(), part.len()) }.is_null()
}

pub fn errno() -> c_int {
    // SAFETY: `errno` is this thread's own.
    unsafe { *__errno_location() }
}

pub fn set_errno(number: c_int) {
    // SAFETY: `errno` is this thread's own.
    unsafe { *__errno_location() = number };
}
