//! Build info under plain Cargo: the stamp is what git says, and costs no more compiling than it has to.

#![cfg(unix)]

mod binary;
mod damage;
mod fixture;
mod settings;
mod states;
