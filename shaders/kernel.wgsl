// A node's kernel between a quad of rows and a quad of knots.

// One of the inputs that a node looks at.
struct Input {
    column: u32,
    scale: Real,
    // Where its knots start in `parameters`.
    centres: u32,
    // What the node's scaled positions lie on.
    grid: f32,
}

fn listed_inputs(plan: Plan, node: u32) -> u32 {
    return u32(parameters[plan.offsets + node].y);
}

fn listed_input(plan: Plan, node: u32, place: u32) -> Input {
    let at = node * plan.inputs + place;
    let column = u32(parameters[plan.scales + at].y);
    let scale = lanes(parameter(plan.scales + at)).a;
    return Input(column, scale, plan.centres + at * plan.knot_quads, parameters[plan.offsets + node].z);
}

// A quad of rows along one input, scaled as its knots are. In float32 the product is rounded as the host rounds theirs,
// so a row that is a knot lies at distance zero under any bandwidth.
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
        return on_grid(times(x, input.scale), input.grid);
    }
    return rounded(times(x, input.scale));
}

// The differences between four positions and each of four others. They are taken directly: the expanded square would
// cancel under large bandwidths.
fn gaps(along: Real, across: Real) -> Block {
    let z = lanes(across);
    return Block(grid_minus(along, z.a), grid_minus(along, z.b), grid_minus(along, z.c), grid_minus(along, z.d));
}

fn add_squares(squares: Block, gap: Block) -> Block {
    return Block(
        add_square(squares.a, gap.a),
        add_square(squares.b, gap.b),
        add_square(squares.c, gap.c),
        add_square(squares.d, gap.d),
    );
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
    return times_kernel(pull, block);
}
