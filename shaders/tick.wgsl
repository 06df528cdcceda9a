// #import common block real

// Ends every submission, and counts it in the last vector of `totals`. Metal reports work that it has dropped as done,
// so the host believes a result only if this count is the one that it expects.

@compute @workgroup_size(1)
fn main() {
    let last = arrayLength(&totals) - 1u;
    totals[last].x = f32((u32(totals[last].x) + 1u) % TICKS);
}
