//! Finding processes in a `/proc` that may belong to an outer pid namespace.
//!
//! A process that was put into a new pid namespace without a new `/proc` has two ids: the *local* id that system calls
//! take and return, and the *listed* id that names its folder in `/proc`. Almost everywhere the two are the same.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{LazyLock, Mutex};

/// How this process appears in `/proc`. It is read at the first use, which must come after any change of namespaces.
static OWN: LazyLock<KnownThreadIds> = LazyLock::new(|| {
    let ids = Status::of("self").map(|status| status.ids()).unwrap_or_default();
    KnownThreadIds {
        listed_id: ids.first().copied().unwrap_or_else(std::process::id),
        depth: ids.len().saturating_sub(1),
    }
});

/// The listed id that was last found for each local id of a traced thread.
static FOUND: Mutex<BTreeMap<u32, u32>> = Mutex::new(BTreeMap::new());

struct KnownThreadIds {
    listed_id: u32,
    /// How many levels our pid namespace is below the one that `/proc` belongs to.
    depth: usize,
}

/// The file `/proc/ID/status`. The ids in its fields are listed ids.
pub(crate) struct Status(String);

impl Status {
    pub(crate) fn of(listed_id: impl std::fmt::Display) -> Option<Self> {
        let bytes = std::fs::read(format!("/proc/{listed_id}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The number in a field such as `PPid`.
    pub(crate) fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.trim().parse().ok()
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }

    /// The thread's id in each pid namespace, starting with the namespace of `/proc`. Some kernels give only the first.
    fn ids(&self) -> Vec<u32> {
        let ids = self.field("NSpid").or_else(|| self.field("Pid")).unwrap_or_default();
        ids.split_whitespace().filter_map(|id| id.parse().ok()).collect()
    }

    fn local_id(&self) -> Option<u32> {
        self.ids().get(OWN.depth).copied()
    }

    fn is_traced_by_us(&self) -> bool {
        self.number("TracerPid") == Some(OWN.listed_id)
    }
}

pub(crate) fn own_listed_id() -> u32 {
    OWN.listed_id
}

/// The listed id of a thread that the main thread of this process traces.
pub(crate) fn listed_id_of_tracee(local_id: u32) -> io::Result<u32> {
    if OWN.depth == 0 {
        return Ok(local_id);
    }
    // Another pid namespace may have the same local id, but we trace nothing in it.
    let is_wanted = |listed_id: &u32| {
        Status::of(listed_id).is_some_and(|status| status.is_traced_by_us() && status.local_id() == Some(local_id))
    };
    let search = || {
        let traced = ids_in("/proc").into_iter().filter(|id| Status::of(id).is_some_and(|it| it.is_traced_by_us()));
        traced.flat_map(|process| ids_in(&format!("/proc/{process}/task"))).find(is_wanted)
    };
    let mut found = FOUND.lock().expect("nothing panics under this lock");
    // The kernel reuses ids, so even a remembered id is checked.
    let listed_id = found.get(&local_id).copied().filter(is_wanted).or_else(search);
    let listed_id =
        listed_id.ok_or_else(|| io::Error::other("/proc is of another pid namespace, and does not show it"))?;
    found.insert(local_id, listed_id);
    Ok(listed_id)
}

/// The local ids of the processes whose parent or tracer we are.
pub(crate) fn children_and_tracees() -> Vec<u32> {
    let all = ids_in("/proc").into_iter().filter_map(Status::of);
    let ours = all.filter(|status| status.number("PPid") == Some(OWN.listed_id) || status.is_traced_by_us());
    ours.filter_map(|status| status.local_id()).collect()
}

/// The numbers that name entries of `folder`. The highest come first, as those are most often the newest.
fn ids_in(folder: &str) -> Vec<u32> {
    let names = crate::files::names_in(Path::new(folder)).unwrap_or_default();
    let mut ids: Vec<u32> = names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect();
    ids.sort_unstable_by(|one, other| other.cmp(one));
    ids
}
