//! Refuses work whose largest arrays would not fit into the memory that the process may use.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Result, refuse};

/// Fewer bytes than this are not worth the system calls.
const LEAST_CHECKED: f64 = (4 << 20) as f64;
/// The address space that threads and small allocations take besides.
const SPARE_BYTES: f64 = (64 << 20) as f64;
/// The share of the address space that such blocks can fill. The allocator aligns them, and leaves gaps.
const USABLE_SHARE: f64 = 0.55;
const GIB: f64 = (1 << 30) as f64;

/// `numbers` counts the float64 values that `work` has yet to allocate, and `remedy` names the flags to change.
pub fn check(work: &str, numbers: f64, remedy: &str) -> Result<()> {
    let bytes = numbers * size_of::<f64>() as f64;
    if bytes < LEAST_CHECKED {
        return Ok(());
    }
    let cause = match bytes_left() {
        Some(left) if bytes > left => format!("only {:.2} GiB are left", left / GIB),
        _ if !can_reserve((bytes + SPARE_BYTES) as usize) => {
            "a limit such as `ulimit -v` does not allow that".to_owned()
        }
        _ => return Ok(()),
    };
    refuse!("{work} needs about {:.2} GiB more memory, and {cause}; {remedy}", bytes / GIB)
}

/// The same for work of many large blocks that come and go, where `numbers` counts all that the process will hold. The allocator
/// cannot be asked about those: trying would itself use the address space up.
pub fn check_peak(work: &str, numbers: f64, remedy: &str) -> Result<()> {
    let bytes = numbers * size_of::<f64>() as f64;
    if bytes < LEAST_CHECKED {
        return Ok(());
    }
    let cause = match (bytes_left(), address_space()) {
        (Some(left), _) if bytes > left => format!("only {:.2} GiB are left", left / GIB),
        (_, Some(limit)) if bytes > USABLE_SHARE * limit => {
            "a limit such as `ulimit -v` does not allow that".to_owned()
        }
        _ => return Ok(()),
    };
    refuse!("{work} needs about {:.2} GiB of memory, and {cause}; {remedy}", bytes / GIB)
}

#[cfg(unix)]
fn address_space() -> Option<f64> {
    rlimit::Resource::AS.get_soft().ok().map(|bytes| bytes as f64)
}

#[cfg(not(unix))]
fn address_space() -> Option<f64> {
    None
}

/// For what is read from the file called `name`, and is about to grow from `before` to `after` bytes. Whenever it passes
/// a power of two there must be room for twice as much again, which is what a vector takes to grow.
pub fn check_growth(name: &str, before: usize, after: usize) -> Result<()> {
    if after <= before.next_power_of_two() {
        return Ok(());
    }
    let numbers = 2.0 * after as f64 / size_of::<f64>() as f64;
    check(&format!("reading more of {name}"), numbers, "use fewer rows or columns")
}

/// The machine's memory or the limit of the process's cgroup, less what the process holds.
fn bytes_left() -> Option<f64> {
    let mut system = System::new().ok()?;
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_memory();
    let details = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
    let process = system.process(pid);
    let cgroup = process.and_then(|process| process.cgroup_limits()).or_else(|| system.cgroup_limits());
    let limit = cgroup.map_or(system.total_memory(), |limits| limits.total_memory);
    (limit > 0).then(|| limit.saturating_sub(process.map_or(0, |process| process.memory())) as f64)
}

/// Whether the address space has room. Only the allocator knows how much of what it has reserved is free, so this asks
/// it for the bytes, and touches none of them.
fn can_reserve(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let reserved = trial.try_reserve_exact(bytes).is_ok();
    // The compiler would take an unused allocation to succeed.
    std::hint::black_box(&trial);
    reserved
}
