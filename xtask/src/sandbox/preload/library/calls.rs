//! Wrappers of the C library functions whose use shows what a run depends on, such as the clock or the time zone.

use core::ffi::{c_char, c_int, c_void};

use crate::c::{self, OriginalFunction};
use crate::journal::RecordKind;
use crate::notes::note;

/// Defines each function to call the C library's, and then to run the expression after it, which may use the `result`.
macro_rules! watched {
    ($result:ident; $($text:literal fn $name:ident($($argument:ident: $kind:ty),*) -> $returned:ty = $then:expr;)*) => {$(
        /// # Safety
        ///
        /// As for the C library's.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $returned {
            static THEIRS: OriginalFunction = OriginalFunction::new($text);
            // SAFETY: the C library's function has this type, and the caller vouches for the arguments.
            let $result = unsafe { THEIRS.function::<unsafe extern "C" fn($($kind),*) -> $returned>()($($argument),*) };
            $then;
            $result
        }
    )*};
}

type Any = *mut c_void;

watched! {
    result;
    c"clock_gettime" fn clock_gettime(clock: c_int, time: Any) -> c_int = read_clock(clock);
    c"gettimeofday" fn gettimeofday(time: Any, zone: Any) -> c_int = note(RecordKind::Clock, b"");
    c"time" fn time(time: Any) -> i64 = note(RecordKind::Clock, b"");
    c"timespec_get" fn timespec_get(time: Any, base: c_int) -> c_int = note(RecordKind::Clock, b"");

    // These functions read variables inside the C library, without a call of `getenv` that we could see.
    c"tzset" fn tzset() -> () = read_zone();
    c"localtime" fn localtime(time: Any) -> Any = read_zone();
    c"localtime_r" fn localtime_r(time: Any, parts: Any) -> Any = read_zone();
    c"mktime" fn mktime(parts: Any) -> i64 = read_zone();
    c"timelocal" fn timelocal(parts: Any) -> i64 = read_zone();
    c"ctime" fn ctime(time: Any) -> Any = read_zone();
    c"ctime_r" fn ctime_r(time: Any, text: Any) -> Any = read_zone();
    c"strftime" fn strftime(text: Any, size: usize, format: Any, parts: Any) -> usize = read_zone();
    c"setlocale" fn setlocale(category: c_int, name: Any) -> Any = note(RecordKind::Locale, b"");
    c"newlocale" fn newlocale(categories: c_int, name: Any, base: Any) -> Any = note(RecordKind::Locale, b"");

    c"rename" fn rename(from: Any, to: Any) -> c_int = moved(result);
    c"renameat" fn renameat(from_folder: c_int, from: Any, to_folder: c_int, to: Any) -> c_int = moved(result);
    c"link" fn link(from: Any, to: Any) -> c_int = moved(result);
    c"linkat" fn linkat(from_folder: c_int, from: Any, to_folder: c_int, to: Any, flags: c_int) -> c_int = moved(result);

    // Rust opens files with `open64`. Its last argument is variadic, but is passed just as a fixed argument is.
    c"open64" fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int = opened(result >= 0, path);
    c"open" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int = opened(result >= 0, path);
    c"fopen64" fn fopen64(path: *const c_char, mode: Any) -> Any = opened(!result.is_null(), path);
    c"fopen" fn fopen(path: *const c_char, mode: Any) -> Any = opened(!result.is_null(), path);

    c"connect" fn connect(socket: c_int, address: *const u8, length: u32) -> c_int = connected(result, address, length);
}

fn read_clock(clock: c_int) {
    // `CLOCK_REALTIME`, its coarse and its alarm form, and `CLOCK_TAI`.
    if matches!(clock, 0 | 5 | 8 | 11) {
        note(RecordKind::Clock, b"");
    }
}

fn read_zone() {
    note(RecordKind::Variable, b"TZ");
}

/// Records an open of `/proc/…/environ`, which holds all of a process's variables, and a try to open the terminal.
fn opened(has_succeeded: bool, path: *const c_char) {
    /// What opening `/dev/tty` gives a process that has no terminal.
    const ENXIO: c_int = 6;
    // SAFETY: the kernel has just read a string there.
    let path = if has_succeeded || c::errno() == ENXIO { unsafe { c::bytes(path) } } else { &[] };
    if path.starts_with(b"/proc/") && path.ends_with(b"/environ") {
        note(RecordKind::ListedVariables, b"");
    } else if path.strip_prefix(b"/dev/tty").is_some_and(<[u8]>::is_empty) {
        note(RecordKind::Terminal, b"");
    }
}

fn moved(result: c_int) {
    const EXDEV: c_int = 18;
    if result != 0 && c::errno() == EXDEV {
        note(RecordKind::CrossedMounts, b"");
    }
}

/// Records a refused connection to an abstract socket. Such a name is in a network namespace, and leaves no other sign.
fn connected(result: c_int, address: *const u8, length: u32) {
    const ECONNREFUSED: c_int = 111;
    const AF_UNIX: u16 = 1;
    if result != 0 && c::errno() == ECONNREFUSED {
        // SAFETY: the kernel has just read `length` bytes at `address`.
        let address = unsafe { core::slice::from_raw_parts(address, length as usize) };
        if let Some([0, name @ ..]) = address.strip_prefix(&AF_UNIX.to_ne_bytes()) {
            note(RecordKind::AbstractSocket, name.split(|byte| *byte == 0).next().unwrap_or(name));
        }
    }
}
