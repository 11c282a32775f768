//! Inspects the program that has loaded this library, through the dynamic loader's tables.

use core::ffi::{c_char, c_int, c_void};

use crate::c::{self, LoadedObject};

#[derive(Default)]
pub struct Program {
    pub path: &'static [u8],
    pub is_compiler: bool,
    pub is_rustdoc: bool,
    pub is_setuid: bool,
    /// True if the program can scan its environment without a call that this library sees, as a shell does.
    pub walks_environment: bool,
}

pub fn inspect() -> Program {
    const AT_EXECFN: usize = 31;
    let path = c::getauxval(AT_EXECFN) as *const c_char;
    // SAFETY: the kernel gives each program its path, in memory that stays.
    let mut program = Program { path: unsafe { c::bytes(path) }, is_setuid: is_setuid(path), ..Program::default() };
    let mut has_compiler = false;
    each_object(&mut |name, _| has_compiler |= c::holds(name, b"/librustc_driver-"));
    if has_compiler {
        program.is_rustdoc = program.path.ends_with(b"rustdoc");
        program.is_compiler = !program.is_rustdoc;
    } else {
        each_object(&mut |name, symbols| program.walks_environment |= walks_environment(name, symbols));
    }
    program
}

/// True if the loaded object `name` can scan the environment unseen. `symbols` is its table of NUL-ended symbol names.
fn walks_environment(name: &[u8], symbols: &[u8]) -> bool {
    let has = |symbol: &[u8]| c::holds(symbols, symbol);
    let is_accounted_for = || {
        let is_this_library = has(b"__asan_default_options\0") && has(b"secure_getenv\0");
        // Only Rust's standard library imports both symbols, and its listings are seen through our `strlen`.
        let is_rust = has(b"__xpg_strerror_r\0") && has(b"__cxa_thread_atexit_impl\0");
        is_this_library || is_rust
    };
    let is_c_library = c::holds(name, b"/libc.so.");
    // Go's runtime takes the variables from the stack.
    !is_c_library && ((has(b"environ\0") && !is_accounted_for()) || has(b"_cgo_topofstack\0"))
}

fn is_setuid(path: *const c_char) -> bool {
    // An older C library has no function for this call.
    const STATX: i64 = if cfg!(target_arch = "x86_64") { 332 } else { 291 };
    const AT_FDCWD: c_int = -100;
    const STATX_MODE: u32 = 2;
    // The position of `stx_mode`, and `S_ISUID`.
    const MODE: usize = 14;
    const SETUID: u16 = 0o4000;
    #[repr(align(8))]
    struct Found([u16; 128]);
    let mut found = Found([0; 128]);
    // SAFETY: `path` is a string, and `found` has the size and the alignment of a `statx`.
    unsafe { c::syscall(STATX, AT_FDCWD, path, 0, STATX_MODE, &raw mut found.0) == 0 && found.0[MODE] & SETUID != 0 }
}

type Visitor<'v> = &'v mut dyn FnMut(&[u8], &[u8]);

/// Calls `visitor` with the path and the table of symbol names of the program, and of each loaded library.
fn each_object(mut visitor: Visitor<'_>) {
    unsafe extern "C" fn visit(object: &LoadedObject, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: `visitor` is the one given below, and the loader vouches for `object`.
        unsafe { (*visitor.cast::<Visitor<'_>>())(c::bytes(object.name), symbols_of(object).unwrap_or_default()) };
        0
    }
    // SAFETY: the loader calls `visit` only before it returns.
    unsafe { c::dl_iterate_phdr(visit, (&raw mut visitor).cast()) };
}

/// # Safety
///
/// The loader has described the `object`, and keeps it loaded.
unsafe fn symbols_of(object: &LoadedObject) -> Option<&[u8]> {
    const PT_DYNAMIC: u32 = 2;
    const DT_STRTAB: usize = 5;
    const DT_STRSZ: usize = 10;
    // SAFETY: the dynamic segment is a list of tags and values that ends with the tag 0, and the table is mapped.
    unsafe {
        let segments = core::slice::from_raw_parts(object.segments, object.segment_count.into());
        let dynamic = segments.iter().find(|segment| segment.kind == PT_DYNAMIC)?;
        let first = object.base.wrapping_add(dynamic.address) as *const [usize; 2];
        let entries = (0..).map(|at| *first.add(at)).take_while(|[tag, _]| *tag != 0);
        let value = |wanted| entries.clone().find(|[tag, _]| *tag == wanted).map(|[_, value]| value);
        let table = value(DT_STRTAB)?;
        // The loader adds the base only where it can write to the segment.
        let table = if table < object.base { table + object.base } else { table };
        Some(core::slice::from_raw_parts(table as *const u8, value(DT_STRSZ)?))
    }
}
