// The operations on grids, in the arithmetics that need none. real/split.wgsl explains them.

fn on_grid(a: Real, grid: vec4f) -> Real { return a; }
fn grid_mad(a: Real, b: Real, c: Real) -> Real { return mad(a, b, c); }
fn square(gap: Real, grid: f32) -> Real { return times(gap, gap); }
fn part_of(sum: Real) -> Real { return sum; }
fn with_part(sum: Real, part: Real) -> Real { return part; }
fn times_one_plus(a: Real, b: Real) -> Real { return times(a, plus(b, exactly(vec4f(1.0)))); }
