//! Looking up hosts and users in a program that is linked statically with glibc.
//!
//! For a source such as `mdns` or `systemd` in `/etc/nsswitch.conf`, glibc loads the system's module. That crashes
//! unless the module and our glibc are of the same release. Files and DNS are built in.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
}

pub(crate) fn use_only_built_in_sources() {
    for (database, sources) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in a NUL and are never freed, as `<nss.h>` asks.
        unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
    }
}
