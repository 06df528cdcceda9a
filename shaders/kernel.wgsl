// A node's kernel between a quad of rows and a quad of knots.

// One of the inputs that a node looks at.
struct Input {
    column: u32,
    scale: Real,
    // Where its knots start in `parameters`.
    centres: u32,
}

fn listed_inputs(plan: Plan, node: u32) -> u32 {
    return u32(parameters[plan.offsets + node].y);
}

fn listed_input(plan: Plan, node: u32, place: u32) -> Input {
    let at = node * plan.inputs + place;
    let column = u32(parameters[plan.scales + at].y);
    return Input(column, lanes(parameter(plan.scales + at)).a, plan.centres + at * plan.knot_quads);
}

// A quad of rows along one input, scaled as its knots are. The product is rounded as the host rounds theirs, so a row
// that is a knot lies at distance zero under any bandwidth.
fn positions(plan: Plan, input: Input, quad: u32) -> Real {
    var x: Real;
    if plan.reads_rows == 0u {
        x = clipped(stored(plane(plan.source, input.column, quad)));
    } else if !WIDE && plan.half_rows == 1u {
        let packed = half_page[page_at(input.column, quad)];
        x = exactly(vec4f(unpack2x16float(packed.x), unpack2x16float(packed.y)));
    } else {
        x = row_column(input.column, quad);
    }
    if WIDE {
        return x;
    }
    return exactly(opaque(halves(times(x, input.scale)).high));
}

// The scaled differences between four positions and each of four others. They are taken directly: the expanded square
// would cancel under large bandwidths.
fn gaps(along: Real, across: Real, scale: Real) -> Block {
    let differences = block_minus(repeated(along), lanes(across));
    if WIDE {
        return block_times(differences, repeated(scale));
    }
    return differences;
}

fn add_squares(squares: Block, x: Real, z: Real, scale: Real) -> Block {
    let gap = gaps(x, z, scale);
    return block_mad(gap, gap, squares);
}

fn deficits(squares: Block) -> Block {
    return Block(deficit(squares.a), deficit(squares.b), deficit(squares.c), deficit(squares.d));
}

// In the backward pass, from a block of `gram`: k times its adjoint, but for the knots' weights.
// `spread` has already made that of a collapsed node's block.
fn weighted(block: Block, pull: Block) -> Block {
    if is_collapsed() {
        return block;
    }
    return block_mad(block, pull, pull);
}
