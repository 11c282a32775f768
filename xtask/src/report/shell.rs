//! The messages that `shell` prints before and after the user's shell.

use super::console::{data, printable, say, status};
use super::human;
use crate::action::Termination;
use crate::verdict::event::{Event, Status};

/// Reports `event` if it is about the shell itself. Any other event is returned, for the usual reporter.
pub(crate) fn report(event: Event, is_quiet: bool) -> Option<Event> {
    use crate::action::TestOrGenruleId::Test;
    match event {
        Event::RunStarted { .. } | Event::RunFinished(_) => {}
        Event::Started(Test(_)) if is_quiet => {}
        Event::Started(Test(id)) => {
            status(
                "Entering",
                &format!("the sandbox of {id}; `eval \"$TEST_COMMAND\"` runs its tests, and `exit` leaves"),
            );
        }
        Event::Printed(_, bytes) => data(bytes),
        Event::Finished(mut verdict) if matches!(verdict.id, Test(_)) => {
            if let (Status::Skipped, Some(why)) = (verdict.status, &verdict.reason) {
                status("Skipped", &printable(&format!("{}: {why}", verdict.id)));
            }
            // The exit status is that of the user's last command, and any harness has printed its own results.
            if let Termination::Exited(_) = verdict.result.termination {
                verdict.result.termination = Termination::NotRun;
                verdict.reason.take_if(|_| verdict.result.log.lost.is_none());
            }
            say(&human::details(&verdict));
        }
        event => return Some(event),
    }
    None
}
