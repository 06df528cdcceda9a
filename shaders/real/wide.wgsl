// What float64 and pairs share. Neither has an exponential of its own.

const WIDE = true;

// 2⁻ᵗ − 1 for t ≥ 0, from a whole power of two and a polynomial in the rest.
fn deficit(t: Real) -> Real {
    let parts = halves(t);
    let near = parts.high < vec4f(60.0);
    let high = select(vec4f(60.0), parts.high, near);
    let whole = round(high);
    let rest = minus(real(whole, vec4f()), real(high, select(vec4f(), parts.low, near)));
    var slope = real(vec4f(WIDE_POLYNOMIAL[0].x), vec4f(WIDE_POLYNOMIAL[0].y));
    for (var i = 1u; i < WIDE_TERMS; i++) {
        slope = plus(times(slope, rest), real(vec4f(WIDE_POLYNOMIAL[i].x), vec4f(WIDE_POLYNOMIAL[i].y)));
    }
    let power = real(bitcast<vec4f>((vec4u(127u) - vec4u(whole)) << vec4u(23u)), vec4f());
    return plus(times(power, times(slope, rest)), minus(power, real(vec4f(1.0), vec4f())));
}
