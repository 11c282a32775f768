//! The journal: a file that all processes of one run map. The preloaded library writes it, and the tool reads it.
//!
//! The library and the tool both compile this module, and each uses only a part. Records hold names, never values.

#![allow(dead_code, unreachable_pub)]

use core::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, Ordering::Relaxed};

/// The variable that tells the library where the journal is. Its value is a [`ProcessRole`] as one character, then the path.
pub const VARIABLE: &str = "CARGO_RUNFILES_JOURNAL";

/// The value of [`VARIABLE`] is padded to this unusual length, so that the library can spot a copy in `malloc`.
pub const VALUE_LENGTH: usize = 1_777;

/// The variables by which programs agree how text should look on a terminal.
pub const FOR_TERMINALS: [&str; 6] = ["TERM", "COLORTERM", "COLUMNS", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"];

/// More variables that do not affect what the compiler and the linker produce. They only choose how messages look,
/// where stacks and temporary files go, and how many jobs run at once.
pub const FOR_COMPILERS: [&str; 13] = [
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "GCC_COLORS",
    "MAKEFLAGS",
    "MFLAGS",
    "RUST_BACKTRACE",
    "RUST_LIB_BACKTRACE",
    "RUST_MIN_STACK",
    "RUSTUP_TOOLCHAIN",
    "TMPDIR",
];

/// The most bytes of `NAME=VALUE` entries, each ended by a NUL, that follow the [`Journal`] in a build. These are the
/// variables that a program gets only by asking for them by name. The kernel allows no larger environment.
pub const MOST_BY_NAME: usize = 6 << 20;

/// Whether a process belongs to the run itself or is a tool of the compiler.
#[repr(u8)]
pub enum ProcessRole {
    /// The process is part of a test or of a unit of a build.
    Running = b't',
    /// A compiler has started the process as one of its tools, such as the linker.
    Compiling = b'c',
}

#[repr(C)]
pub struct Journal {
    /// Nonzero if the run is a unit of a build, and zero if it is a test.
    pub is_build: AtomicU32,
    /// Not 0 once the compiler has loaded a procedural macro.
    pub has_macros: AtomicU32,
    /// How many bytes of variables follow the journal.
    pub by_name_length: AtomicU32,
    /// How many programs were started with [`VARIABLE`].
    pub started: AtomicI32,
    /// How many programs have loaded the library. A static program does not.
    pub loaded: AtomicI32,
    /// How often the variables were listed, other than to pass them on to a child.
    pub listings: AtomicI32,
    /// How many of the compiler's tools can scan the environment unseen, and have asked for no variable by name.
    pub silent_tools: AtomicI32,
    /// How many bytes of `records` are in use. It exceeds the size of `records` once they overflow.
    length: AtomicU32,
    /// Each record is a [`RecordKind`], a text and a NUL.
    records: [AtomicU8; 32_736],
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum RecordKind {
    /// The text is the name of a variable that was read.
    Variable = 1,
    /// The text is the path of a program that may read any variable unseen.
    ReadsAnyVariable,
    /// All variables were read from `/proc`.
    ListedVariables,
    /// The C library has read the variables that choose a locale.
    Locale,
    Clock,
    /// The text is the path of a program that would have run as its owner outside the sandbox.
    Setuid,
    /// A rename or a hard link has failed, as it led from one mount to another.
    CrossedMounts,
    /// The text is the name of an abstract socket that refused a connection.
    AbstractSocket,
    /// A process has tried to open `/dev/tty`.
    Terminal,
}

impl Journal {
    /// Adds a record, unless it is there already.
    pub fn add(&self, kind: RecordKind, text: &[u8]) {
        let is_same = |record: &[AtomicU8]| record.iter().map(|byte| byte.load(Relaxed)).eq(text.iter().copied());
        if self.is_full() || self.texts(kind).any(is_same) {
            return;
        }
        let start = self.length.fetch_add(text.len() as u32 + 2, Relaxed) as usize;
        for (place, byte) in self.records.iter().skip(start).zip([kind as u8].iter().chain(text)) {
            place.store(*byte, Relaxed);
        }
    }

    /// The text of each record of one `kind`.
    pub fn texts(&self, kind: RecordKind) -> impl Iterator<Item = &[AtomicU8]> {
        let taken = self.records.get(..self.length.load(Relaxed) as usize).unwrap_or(&self.records);
        let records = taken.split(|byte| byte.load(Relaxed) == 0).filter_map(<[_]>::split_first);
        records.filter(move |(first, _)| first.load(Relaxed) == kind as u8).map(|(_, text)| text)
    }

    /// Whether records may have been lost.
    pub fn is_full(&self) -> bool {
        self.length.load(Relaxed) as usize > self.records.len()
    }
}
