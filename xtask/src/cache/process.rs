//! What a run inherits from this process besides its environment.

/// Limits that the kernel derives from the size of memory, which differs a little even between similar machines.
const BY_MEMORY: [&str; 3] = ["Max processes", "Max pending signals", "Max locked memory"];
/// Signals left out of the key: each run resets SIGINT, SIGQUIT, SIGPIPE and SIGTERM, and libc reserves 32 and 33.
const RESET_SIGNALS: u64 = 1 << 1 | 1 << 2 | 1 << 12 | 1 << 14 | 0b11 << 31;
/// The width of the column of names in `/proc/self/limits`.
const NAME_WIDTH: usize = 26;

/// The umask, the ignored signals, the number of CPUs and each resource limit, with its value. Only Linux has a sandbox, and so a cache.
pub(super) fn settings() -> Vec<(String, String)> {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let status = read("/proc/self/status");
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    let ignored = u64::from_str_radix(field("SigIgn:"), 16).unwrap_or(0) & !RESET_SIGNALS;
    // A CPU quota lowers the first number, but not the size of the affinity mask.
    #[cfg(target_os = "linux")]
    let cpus = (crate::cargo::options::cpus(), rustix::thread::sched_getaffinity(None).map(|set| set.count()));
    #[cfg(not(target_os = "linux"))]
    let cpus = crate::cargo::options::cpus();
    let own = [
        ("umask", field("Umask:").to_owned()),
        ("ignored signals", ignored.to_string()),
        ("number of CPUs", format!("{cpus:?}")),
    ];
    limits(&read("/proc/self/limits")).into_iter().chain(own.map(|(name, value)| (name.to_owned(), value))).collect()
}

/// Whether this process runs as root. Root may do what other users may not, so root shares no results with them.
pub(super) fn is_root() -> bool {
    #[cfg(unix)]
    return rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    false
}

fn limits(table: &str) -> Vec<(String, String)> {
    let limit = |(name, values): (&str, &str)| {
        let rounded = |value: &str| match value.parse::<u64>() {
            Ok(number @ 1024..) if BY_MEMORY.contains(&name.trim()) => format!("2^{}", number.ilog2()),
            _ => value.to_owned(),
        };
        (format!("`{}`", name.trim()), values.split_whitespace().map(rounded).collect::<Vec<_>>().join(" "))
    };
    table.lines().skip(1).filter_map(|line| line.split_at_checked(NAME_WIDTH)).map(limit).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_limits_that_follow_from_memory_are_rounded() {
        let table = |processes, files| {
            super::limits(&format!(
                "Limit\n{:26}{processes} unlimited\n{:26}{files} 4096",
                "Max processes", "Max open files"
            ))
        };
        assert_eq!(table(96_001, 1024), table(96_433, 1024));
        assert_ne!(table(96_001, 1024), table(2_000, 1024));
        assert_ne!(table(60, 1024), table(61, 1024));
        assert_ne!(table(96_001, 1024), table(96_001, 1025));
    }
}
