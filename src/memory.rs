//! Refuses work whose largest arrays alone exceed the machine's memory.

use crate::error::{Result, refuse};

/// `numbers` counts float64 values, and `remedy` names the flags to change.
pub fn check(work: &str, numbers: f64, remedy: &str) -> Result<()> {
    let Ok(mut system) = sysinfo::System::new() else { return Ok(()) };
    system.refresh_memory();
    let limit = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as f64;
    let [needed, limit] = [8.0 * numbers, limit].map(|bytes| bytes / f64::from(1 << 30));
    if limit > 0.0 && needed > limit {
        refuse!("{work} needs about {needed:.1} GiB of memory, and the machine has {limit:.1} GiB; {remedy}");
    }
    Ok(())
}
