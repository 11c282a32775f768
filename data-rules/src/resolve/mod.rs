//! What a target or a genrule gets on one platform.

mod archives;
mod check;
mod collect;
mod dependency;
mod genrules;
mod needs;
mod resolver;
mod rules;
mod settings;

pub use dependency::DependencyData;
pub use needs::NeededDataEntry;
pub use rules::{KeyLocation, Rules};
