//! The machine that is timed.

use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// The threads spin for this long, and the machine is busy if they get less than this share of it.
const PROBE: Duration = Duration::from_millis(100);
const LEAST_SHARE: f64 = 0.8;

/// The processor's name.
pub fn processor() -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let brand =
        system.iter().flat_map(System::cpus).next().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
    brand.unwrap_or(std::env::consts::ARCH).to_owned()
}

/// Whether the pool's threads have to share their cores, with other programs or with each other.
pub fn is_busy() -> bool {
    let began = Instant::now();
    let seconds = rayon::broadcast(|_| {
        let own = ThreadTime::now();
        while began.elapsed() < PROBE {
            std::hint::spin_loop();
        }
        own.elapsed().as_secs_f64()
    });
    seconds.iter().sum::<f64>() < LEAST_SHARE * seconds.len() as f64 * PROBE.as_secs_f64()
}

#[cfg(test)]
mod tests {
    use crate::error::Error;
    use crate::threads::with_threads;

    #[test]
    fn more_threads_than_cores_make_a_busy_machine() {
        let threads = 3 * std::thread::available_parallelism().unwrap().get();
        assert!(with_threads(Some(threads), || Ok::<_, Error>(super::is_busy())).unwrap());
    }
}
