// Extended precision: what float64, paired and split floats share. None has an exponential of its own.

const EXCEEDS_F32 = true;

fn constant(pair: vec2f) -> Real {
    return real(vec4f(pair.x), vec4f(pair.y));
}

// 2⁻ᵗ − 1 for t ≥ 0, to full relative precision. t is a whole number, plus a multiple of 1/POWERS whose deficit stands
// in the table at the start of `parameters`, plus a rest so small that only two terms of its series need all bits.
fn deficit(t: Real) -> Real {
    let parts = halves(t);
    let near = parts.high + parts.low < vec4f(60.0);
    let high = select(vec4f(), parts.high, near);
    let low = select(vec4f(), parts.low, near);
    let steps = max(round((high + low) * f32(POWERS)), vec4f());
    let rest = rounded(minus(exactly(steps * (1.0 / f32(POWERS))), real(high, low)));
    let small = halves(rest).high;
    let tail = small * fma(small, fma(small, vec4f(SERIES[4].x), vec4f(SERIES[3].x)), vec4f(SERIES[2].x));
    let of_rest = times(rest, mad(rest, real(vec4f(SERIES[1].x), SERIES[1].y + tail), constant(SERIES[0])));

    let at = vec4u(steps) % POWERS;
    let entries = transpose(mat4x2f(parameters[at.x].xy, parameters[at.y].xy, parameters[at.z].xy, parameters[at.w].xy));
    let of_steps = real(entries[0], entries[1]);
    let of_both = halves(plus(mad(of_steps, of_rest, of_rest), of_steps));

    let power = select(vec4f(), bitcast<vec4f>((vec4u(127u) - vec4u(steps) / POWERS) << vec4u(23u)), near);
    return plus(real(power * of_both.high, power * of_both.low), minus(exactly(power), exactly(vec4f(1.0))));
}
