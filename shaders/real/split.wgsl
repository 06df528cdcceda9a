// `Real` as split floats, good to about 34 bits: for precise gradients, without float64.
//
// A factor is a short high part and the rest, so the product of two high parts is exact in float32, and the other
// products need no more than float32 (Ozaki, Ogita, Oishi and Rump, 2012). Where the high parts also lie on grids,
// their products add up exactly in any order, and a term takes three multiply-adds. The host picks each grid from the
// size of the sum; a sum that outgrows its grid is rounded as float32 would round it.

// A long sum must be `rounded` every few terms, or its low part grows and loses bits.
fn plus(a: Real, b: Real) -> Real { return unnormalised_sum(a, b); }

fn shortened(a: Real) -> Real {
    let parts = split(a.high);
    return Pair(parts.high, parts.low + a.low);
}

// The product of two numbers with short high parts.
fn product(a: Real, b: Real) -> Real {
    return Pair(a.high * b.high, fma(a.low, b.high + b.low, a.high * b.low));
}

fn times(a: Real, b: Real) -> Real { return product(shortened(a), shortened(b)); }

// The same number with a multiple of `grid`, a power of two, as its high part.
fn on_grid(a: Real, grid: vec4f) -> Real {
    let top = round((a.high + a.low) * (1.0 / grid)) * grid;
    return Pair(top, opaque(a.high - top) + a.low);
}

// The difference of two numbers on one grid.
fn grid_minus(a: Real, b: Real) -> Real { return Pair(a.high - b.high, a.low - b.low); }

// a b + c, where a and b lie on grids, and c on their product. The low part of a is never rounded into its high part,
// so a is the factor that many rows share, whose error would not average out.
fn grid_mad(a: Real, b: Real, c: Real) -> Real {
    return Pair(fma(a.high, b.high, c.high), fma(a.low, b.high + b.low, fma(a.high, b.low, c.low)));
}

// A gap is the difference of two positions on their grid. Its high part is short wherever the kernel is not negligible.
fn add_square(sum: Real, gap: Real) -> Real {
    return Pair(fma(gap.high, gap.high, sum.high), fma(gap.low, fma(vec4f(2.0), gap.high, gap.low), sum.low));
}

// A gap's square, on a grid. Adding `shift` rounds it there, and cannot overflow as a quotient could.
fn square(gap: Real, grid: f32) -> Real {
    let shift = vec4f(0x1p23 * grid);
    let top = opaque(opaque(fma(gap.high, gap.high, shift)) - shift);
    return Pair(top, fma(gap.low, fma(vec4f(2.0), gap.high, gap.low), opaque(fma(gap.high, gap.high, -top))));
}

// A sum that lies on no grid grows by parts that do: what such a part starts from, and the sum with it.
fn part_of(sum: Real) -> Real { return zero(); }
fn with_part(sum: Real, part: Real) -> Real { return plus(sum, part); }

// a (1 + b), where the high part of 1 + b is short.
fn times_one_plus(a: Real, b: Real) -> Real { return product(shortened(a), Pair(b.high + 1.0, b.low)); }
