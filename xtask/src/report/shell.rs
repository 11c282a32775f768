//! What `shell` says before and after the user's shell.

use super::console::{data, printable, say, status};
use super::human;
use crate::action::Termination;
use crate::verdict::event::{Event, Status};

/// Takes the events of the shell itself, and gives the others back.
pub(crate) fn report(event: Event, is_quiet: bool) -> Option<Event> {
    use crate::action::Subject::Test;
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
            // Its status is that of the user's last command, and a harness that it ran has spoken for itself.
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
