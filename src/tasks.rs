//! How finely work is shared out among threads.

/// Fewer numbers are not worth waking a thread for.
const WORTH_A_TASK: usize = 8192;

/// How many items a task should take at least, if each works on so many numbers.
pub fn per_task(numbers: usize) -> usize {
    WORTH_A_TASK.div_ceil(numbers.max(1))
}
