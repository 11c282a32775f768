//! Giving a test a terminal to open as `/dev/tty`, if it would have one under Cargo.
//!
//! Tests run side by side, and one may set its terminal's modes. So each gets a terminal of its own, and not the user's.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TerminalSize {
    rows: u16,
    columns: u16,
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn terminal_size() -> Option<TerminalSize> {
    None
}

#[cfg(target_os = "linux")]
pub(super) use linux::ControllingTerminal;
#[cfg(target_os = "linux")]
pub(crate) use linux::terminal_size;

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::{self, Read, Write};
    use std::os::fd::OwnedFd;
    use std::sync::LazyLock;

    use rustix::termios::{LocalModes, SpecialCodeIndex, Winsize, tcgetattr, tcgetwinsize, tcsetwinsize};

    use super::TerminalSize;
    use crate::sandbox::terminal::open_pair;

    /// The size that the tool's controlling terminal had when this was first asked. `None` if the tool has none.
    pub(crate) fn terminal_size() -> Option<TerminalSize> {
        static SIZE: LazyLock<Option<TerminalSize>> = LazyLock::new(|| {
            let size = tcgetwinsize(File::open("/dev/tty").ok()?).ok()?;
            Some(TerminalSize { rows: size.ws_row, columns: size.ws_col })
        });
        *SIZE
    }

    /// A pseudo-terminal that the helper process holds for one run.
    pub(in crate::sandbox) struct ControllingTerminal {
        ours: File,
        theirs: OwnedFd,
    }

    impl ControllingTerminal {
        /// The terminal is never closed, as the kernel would then end the process that has adopted it.
        pub(in crate::sandbox) fn open(TerminalSize { rows, columns }: TerminalSize) -> io::Result<&'static Self> {
            let (ours, theirs) = open_pair()?;
            tcsetwinsize(&theirs, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?;
            Ok(Box::leak(Box::new(Self { ours, theirs })))
        }

        /// Makes it the terminal of this process, which has to lead a session, and so of its future children.
        pub(in crate::sandbox) fn adopt(&self) -> io::Result<()> {
            Ok(rustix::process::ioctl_tiocsctty(&self.theirs)?)
        }

        /// Starts a thread that adds what the run prints on the terminal to the run's output.
        pub(in crate::sandbox) fn start_copying(&self) -> io::Result<()> {
            let mut ours = self.ours.try_clone()?;
            std::thread::spawn(move || -> io::Result<()> {
                let mut text = [0; 4096];
                loop {
                    let length = ours.read(&mut text)?;
                    io::stderr().write_all(&text[..length])?;
                    // The text may be a prompt, which nobody sees. So the run gets the end of its input, and does not hang.
                    let modes = tcgetattr(&ours)?;
                    if modes.local_modes.contains(LocalModes::ICANON) {
                        ours.write_all(&[modes.special_codes[SpecialCodeIndex::VEOF]])?;
                    }
                }
            });
            Ok(())
        }
    }
}
