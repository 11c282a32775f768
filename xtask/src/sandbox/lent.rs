//! Lending standard streams to a run. Without them, a run has empty input, and its output is captured.

#[cfg(not(target_os = "linux"))]
pub(super) use elsewhere::BorrowedStreams;
#[cfg(target_os = "linux")]
pub(super) use linux::BorrowedStreams;

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, IsTerminal, Read};
    use std::os::fd::{AsFd, OwnedFd};
    use std::sync::atomic::AtomicBool;

    use crate::action::RunControl;
    use crate::sandbox::job::SandboxJob;
    use crate::sandbox::terminal::Terminal;
    use crate::util::streams;

    pub(in crate::sandbox) struct BorrowedStreams {
        streams: [Option<OwnedFd>; 3],
        terminal: Option<Terminal>,
    }

    impl BorrowedStreams {
        /// Picks the streams to lend, and notes in `job` which of them will be sent after the job.
        pub(in crate::sandbox) fn new(control: RunControl<'_>, job: &mut SandboxJob) -> io::Result<Self> {
            let has_terminal = control.is_attached && io::stdin().is_terminal() && io::stdout().is_terminal();
            let (terminal, theirs) = has_terminal.then(Terminal::open).transpose()?.unzip();
            let given = match &theirs {
                Some(theirs) => [Some(theirs.as_fd()); 3],
                None => [
                    control.is_attached.then(rustix::stdio::stdin),
                    control.streams.map(|streams| streams.stdout.as_fd()),
                    control.streams.map(|streams| streams.stderr.as_fd()),
                ],
            };
            (job.lent, job.has_terminal) = (given.map(|stream| stream.is_some()), has_terminal);
            let [stdin, stdout, stderr] = given.map(|stream| stream.map(|it| it.try_clone_to_owned()).transpose());
            Ok(Self { streams: [stdin?, stdout?, stderr?], terminal })
        }

        pub(in crate::sandbox) fn hand_over(&mut self, helper: impl AsFd) {
            for stream in self.streams.iter_mut().filter_map(Option::take) {
                // Sending fails only if the helper has ended, and then the helper's answer says why.
                let _ = streams::send(&[stream.as_fd()], &helper);
            }
        }

        /// What the run prints on its terminal, if it has one.
        pub(in crate::sandbox) fn printed(&self) -> Box<dyn Read + Send + '_> {
            self.terminal.as_ref().map_or(Box::new(io::empty()), |terminal| Box::new(terminal))
        }

        /// If the run has a terminal, returns a function that forwards the user's keystrokes until its flag is set.
        pub(in crate::sandbox) fn relay(&self) -> Option<impl FnOnce(&AtomicBool) + Send> {
            // If the user's terminal fails, the run just gets no more keystrokes.
            self.terminal.as_ref().map(|terminal| |has_ended: &AtomicBool| _ = terminal.relay_input(has_ended))
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::io::{self, Read};
    use std::sync::atomic::AtomicBool;

    use crate::action::RunControl;
    use crate::sandbox::job::SandboxJob;

    pub(in crate::sandbox) struct BorrowedStreams;

    impl BorrowedStreams {
        pub(in crate::sandbox) fn new(_: RunControl<'_>, _: &mut SandboxJob) -> io::Result<Self> {
            Ok(Self)
        }

        pub(in crate::sandbox) fn hand_over<T>(&mut self, _: T) {}

        pub(in crate::sandbox) fn printed(&self) -> impl Read + Send {
            io::empty()
        }

        pub(in crate::sandbox) fn relay(&self) -> Option<fn(&AtomicBool)> {
            None
        }
    }
}
