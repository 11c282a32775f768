//! The variables that a run in a sandbox gets.

use std::collections::BTreeSet;

use data_rules::HiddenOnHost;

use super::Sandbox;
use super::scratch::private_variables;
use crate::action::{Action, Env};

impl Sandbox {
    /// The variables and host paths that are hidden from `action` when it runs on this machine.
    ///
    /// `hidden = ["$*"]` does not apply to a test with real effects. Without a variable that nobody thought of, such as
    /// `PGPORT`, the test might act on a default database.
    pub(crate) fn hidden_variables(&self, action: &Action) -> HiddenOnHost {
        let hidden = action.hidden_on_host.clone();
        if self.has_real_effects(action) { hidden.without_blanket() } else { hidden }
    }

    /// The user's variables that `action` gets without naming them. Each is an input only if the run reads it.
    pub(super) fn inherited_variables(&self, action: &Action, hidden: &HiddenOnHost) -> Env {
        let mut env = if action.is_genrule() { Env::new() } else { self.inherited.clone() };
        env.retain(|name, _| !hidden.has_variable(&name.to_string_lossy()));
        env
    }

    /// The names of the variables that `action` gets whatever the user's shell has.
    pub(super) fn given_variables(&self, action: &Action) -> BTreeSet<String> {
        let private = private_variables("".as_ref());
        let names = action.env.keys().chain(private.keys());
        names.map(|name| name.to_string_lossy().into_owned()).collect()
    }
}
