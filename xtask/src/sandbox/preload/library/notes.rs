//! Records in the run's journal what the current program does.

use core::ffi::c_char;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::journal::{
    FOR_COMPILERS, FOR_TERMINALS, Journal, MOST_BY_NAME, ProcessRole, RecordKind, VALUE_LENGTH, VARIABLE,
};
use crate::{c, program};

static JOURNAL: AtomicPtr<Journal> = AtomicPtr::new(null_mut());
static HAS_LOOKED_FOR_JOURNAL: AtomicBool = AtomicBool::new(false);
/// The address and the length of the environment entry that names the journal.
static ENTRY: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];
/// Whether this program is rustdoc, the compiler, or a program that the compiler has started.
static IS_COMPILING: AtomicBool = AtomicBool::new(false);
static IS_COMPILER: AtomicBool = AtomicBool::new(false);
/// Whether this program is counted in [`Journal::silent_tools`].
static IS_SILENT: AtomicBool = AtomicBool::new(false);
/// How much this process has added to [`Journal::listings`].
static LISTINGS: AtomicI32 = AtomicI32::new(0);
/// How many copies of the journal variable's value this process has made while `LISTINGS` was above zero.
static COPIES: AtomicI32 = AtomicI32::new(0);

/// The variables that libtest reads in this order as it starts. `STEP_OF_HARNESS` counts those read so far.
const START_OF_HARNESS: [&[u8]; 2] = [b"RUST_TEST_NOCAPTURE", b"TERM"];
static STEP_OF_HARNESS: AtomicUsize = AtomicUsize::new(0);

/// The run's journal, or `None` outside a test or a unit. Another library's constructor may call this before ours runs.
pub fn journal() -> Option<&'static Journal> {
    if !HAS_LOOKED_FOR_JOURNAL.swap(true, Relaxed) {
        let errno = c::errno();
        map_journal();
        c::set_errno(errno);
    }
    // SAFETY: the pointer is null or leads to a mapping of that size which is never undone. Any bytes are a `Journal`.
    unsafe { JOURNAL.load(Relaxed).as_ref() }
}

fn map_journal() -> Option<()> {
    // `O_RDWR | O_CLOEXEC`, `PROT_READ | PROT_WRITE` and `MAP_SHARED`, on x86-64 and aarch64.
    const OPEN: i32 = 0o200_0002;
    const ACCESS: i32 = 3;
    const SHARED: i32 = 1;
    let (entry, value) = c::entries().find_map(|entry| Some((entry, value_in(entry)?)))?;
    let (_role, path) = value.split_first()?;
    // SAFETY: `path` is the end of a string, and the descriptor is our own.
    let mapped = unsafe {
        let file @ 0.. = c::open(path.as_ptr().cast(), OPEN) else { return None };
        let mapped = c::mmap(null_mut(), size_of::<Journal>() + MOST_BY_NAME, ACCESS, SHARED, file, 0);
        c::close(file);
        mapped
    };
    (mapped.addr() != usize::MAX).then(|| {
        ENTRY[0].store(entry.as_ptr().addr(), Relaxed);
        ENTRY[1].store(entry.len(), Relaxed);
        JOURNAL.store(mapped.cast(), Relaxed);
    })
}

pub fn is_build() -> bool {
    journal().is_some_and(|journal| journal.is_build.load(Relaxed) != 0)
}

/// Each `NAME=VALUE` that is not in the environment, and that the program gets if it asks for the name.
pub fn entries_by_name_only() -> impl Iterator<Item = &'static [u8]> {
    let length = journal().map_or(0, |journal| journal.by_name_length.load(Relaxed) as usize);
    // SAFETY: `length` bytes follow the journal in its mapping, and nothing changes them.
    let bytes =
        (length > 0).then(|| unsafe { core::slice::from_raw_parts(JOURNAL.load(Relaxed).add(1).cast(), length) });
    bytes.unwrap_or_default().split(|byte: &u8| *byte == 0)
}

/// The value in an `entry` of the environment, if that is the entry which names the journal.
pub fn value_in(entry: &[u8]) -> Option<&[u8]> {
    entry.strip_prefix(VARIABLE.as_bytes())?.strip_prefix(b"=")
}

/// Records that this program has loaded the library, whether it can read variables unseen, and whether it is setuid.
pub fn announce() {
    let (Some(journal), Some([role, ..])) = (journal(), c::entries().find_map(value_in)) else { return };
    journal.loaded.fetch_add(1, Relaxed);
    let program = program::inspect();
    let is_tool = *role == ProcessRole::Compiling as u8;
    IS_COMPILING.store(is_tool || program.is_compiler || program.is_rustdoc, Relaxed);
    IS_COMPILER.store(program.is_compiler, Relaxed);
    if program.is_compiler {
        // SAFETY: the strings of the environment can be written, and this one is ours. Children inherit the change.
        unsafe { core::ptr::from_ref(role).cast_mut().write_volatile(ProcessRole::Compiling as u8) };
    } else if program.walks_environment && is_tool {
        // A linker uses `environ` only to pass it on, and asks for its own variables by name. A shell asks for none.
        IS_SILENT.store(true, Relaxed);
        journal.silent_tools.fetch_add(1, Relaxed);
    } else if program.walks_environment {
        journal.add(RecordKind::ReadsAnyVariable, program.path);
    }
    if program.is_setuid && c::geteuid() != 0 {
        journal.add(RecordKind::Setuid, program.path);
    }
}

/// Records that the program asks for the variable `name`. Returns false if the value is to be withheld.
pub fn reads_variable(name: &[u8]) -> bool {
    let Some(journal) = journal() else { return true };
    journal.silent_tools.fetch_sub(IS_SILENT.swap(false, Relaxed).into(), Relaxed);
    if is_harness_choosing_colours(name) {
        return false;
    }
    let is_among = |names: &[&str]| names.iter().any(|it| it.as_bytes() == name);
    // In a build, the compiler's dep-info file shows whether `env!` has read one of these variables.
    let is_for_messages = is_among(&FOR_TERMINALS) || (is_build() && is_among(&FOR_COMPILERS));
    if !is_for_messages || runs_users_code(journal) {
        journal.add(RecordKind::Variable, name);
    }
    true
}

/// True if this program may run the user's code. The compiler's tools never do, and the compiler only with a macro.
fn runs_users_code(journal: &Journal) -> bool {
    !IS_COMPILING.load(Relaxed) || (IS_COMPILER.load(Relaxed) && journal.has_macros.load(Relaxed) != 0)
}

/// True for libtest's read of `TERM` at start-up. If that were answered, every result would depend on the terminal.
fn is_harness_choosing_colours(name: &[u8]) -> bool {
    let step = STEP_OF_HARNESS.load(Relaxed);
    let is_next = START_OF_HARNESS.get(step) == Some(&name);
    if is_next || step > 0 {
        STEP_OF_HARNESS.store(if is_next { step + 1 } else { usize::MAX }, Relaxed);
    }
    is_next && step + 1 == START_OF_HARNESS.len()
}

/// Adds a record to the journal, unless this program is a compiler or tool that runs none of the user's code.
pub fn note(kind: RecordKind, text: &[u8]) {
    if let Some(journal) = journal().filter(|journal| runs_users_code(journal)) {
        journal.add(kind, text);
    }
}

/// Called by `strlen`. If `text` is in the journal's environment entry, counts that as a listing of all variables.
pub fn measures(text: *const c_char) {
    if text.addr().wrapping_sub(ENTRY[0].load(Relaxed)) < ENTRY[1].load(Relaxed) {
        LISTINGS.fetch_add(1, Relaxed);
        journal().inspect(|journal| _ = journal.listings.fetch_add(1, Relaxed));
    }
}

/// Called by `malloc`. After a listing, counts an allocation of `VALUE_LENGTH` bytes as a copy of the journal variable.
pub fn allocates(size: usize) {
    if size == VALUE_LENGTH && LISTINGS.load(Relaxed) > 0 {
        COPIES.fetch_add(1, Relaxed);
    }
}

/// Called when a child is given `entry`, the journal's variable. Discounts a listing that only passed variables on.
///
/// `Command::env` lists the variables to pass them on, which copies each value once. That listing does not count. Code
/// that lists the variables for itself and hands them to `Command::envs` makes more copies, so its listing counts.
pub fn passes_on(entry: &[u8], journal: &Journal) {
    let is_copy = entry.as_ptr().addr() != ENTRY[0].load(Relaxed);
    let take_one = |count: &AtomicI32| count.fetch_update(Relaxed, Relaxed, |left| (left > 0).then_some(left - 1));
    // Decrement `COPIES` first, so that no other thread finds more copies than listings.
    let was_only_passed_on = is_copy && take_one(&COPIES).unwrap_or(0) <= LISTINGS.load(Relaxed);
    if was_only_passed_on && take_one(&LISTINGS).is_ok() {
        journal.listings.fetch_sub(1, Relaxed);
    }
}
