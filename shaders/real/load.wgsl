// Reads and writes `Real` numbers. Only a wide `Real` touches the low halves.

fn real_column(column: u32, quad: u32) -> Real {
    if WIDE {
        return real(column_high(column, quad), column_low(column, quad));
    }
    return real(column_high(column, quad), vec4f());
}

fn parameter(at: u32) -> Pair {
    if WIDE {
        return Pair(parameters[at], parameters[at + step.low_parameters]);
    }
    return Pair(parameters[at], vec4f());
}

fn stored(high: u32, low: u32, node: u32, quad: u32) -> Pair {
    if WIDE {
        return Pair(scratch[plane(high, node, quad)], scratch[plane(low, node, quad)]);
    }
    return Pair(scratch[plane(high, node, quad)], vec4f());
}

fn joined(a: Pair) -> Real {
    return real(a.high, a.low);
}

// One knot's entry of a quad of knots, for all four rows.
fn lane(a: Pair, index: u32) -> Real {
    return real(vec4f(a.high[index]), vec4f(a.low[index]));
}

// Ψ
fn clipped(a: Pair) -> Real {
    let size = abs(a.high);
    let binds = (size > vec4f(1.0)) | ((size == vec4f(1.0)) & (a.high * a.low > vec4f()));
    return real(select(a.high, sign(a.high), binds), select(a.low, vec4f(), binds));
}

fn add_gap(sum: Real, x: Real, z: Real, scale: Real) -> Real {
    let gap = times(minus(x, z), scale);
    return plus(sum, times(gap, gap));
}

// Adds one input's share to the scaled squared distances between four rows and each of four knots.
fn add_squares(sums: array<Real, 4>, x: Real, z: Pair, scale: Real) -> array<Real, 4> {
    return array(
        add_gap(sums[0], x, lane(z, 0u), scale),
        add_gap(sums[1], x, lane(z, 1u), scale),
        add_gap(sums[2], x, lane(z, 2u), scale),
        add_gap(sums[3], x, lane(z, 3u), scale),
    );
}
