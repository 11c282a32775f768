//! Counting the programs that a run starts, so that one which does not load this library is noticed.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use crate::c::{self, OriginalFunction, Strings};
use crate::journal::RecordKind;
use crate::notes;

/// Counts the program that `start` starts with these `variables`. On success, `start` returns 0 or never returns.
///
/// # Safety
///
/// `variables` is null or a list of strings that ends with null.
unsafe fn counted(variables: Strings, start: impl FnOnce() -> c_int) -> c_int {
    let Some(journal) = notes::journal() else { return start() };
    // SAFETY: the caller vouches for the list.
    let Some(entry) = unsafe { c::strings(variables) }.find(|entry| notes::value_in(entry).is_some()) else {
        // The child is unobserved. It gets only variables that its parent has read, but it may read the clock.
        notes::note(RecordKind::Clock, b"");
        return start();
    };
    notes::passes_on(entry, journal);
    journal.started.fetch_add(1, Relaxed);
    let result = start();
    journal.started.fetch_sub((result != 0).into(), Relaxed);
    result
}

macro_rules! starters {
    ($($next:ident = $text:literal, fn $name:ident($($argument:ident: $kind:ty),*) with $variables:expr;)*) => {
        /// Looks up the original functions in advance, as `dlsym` is not safe between `fork` and `exec`.
        pub fn prepare() {
            $($next.address();)*
        }
        $(
            static $next: OriginalFunction = OriginalFunction::new($text);

            /// # Safety
            ///
            /// As for the C library's.
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $kind),*) -> c_int {
                // SAFETY: the C library's function has this type, and the caller vouches for the arguments.
                unsafe { counted($variables, || $next.function::<unsafe extern "C" fn($($kind),*) -> c_int>()($($argument),*)) }
            }
        )*
    };
}

type Text = *const c_char;
type Other = *mut c_void;

starters! {
    EXECV = c"execv", fn execv(path: Text, words: Strings) with c::environ;
    EXECVP = c"execvp", fn execvp(name: Text, words: Strings) with c::environ;
    EXECVE = c"execve", fn execve(path: Text, words: Strings, variables: Strings) with variables;
    EXECVPE = c"execvpe", fn execvpe(name: Text, words: Strings, variables: Strings) with variables;
    FEXECVE = c"fexecve", fn fexecve(file: c_int, words: Strings, variables: Strings) with variables;
    SPAWN = c"posix_spawn",
        fn posix_spawn(id: Other, path: Text, steps: Other, options: Other, words: Strings, variables: Strings) with variables;
    SPAWNP = c"posix_spawnp",
        fn posix_spawnp(id: Other, name: Text, steps: Other, options: Other, words: Strings, variables: Strings) with variables;
}
