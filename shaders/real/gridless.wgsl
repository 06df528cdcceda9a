// The operations on grids, in the arithmetics that need none. real/split.wgsl explains them.

fn on_grid(a: Real, grid: f32) -> Real { return a; }
fn grid_mad(a: Real, b: Real, c: Real) -> Real { return mad(a, b, c); }
fn times_gap(a: Real, gap: Real) -> Real { return times(a, gap); }
fn mad_gap(a: Real, gap: Real, c: Real) -> Real { return mad(a, gap, c); }
