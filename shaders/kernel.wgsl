// A node's kernel between a quad of rows and a quad of knots.

// One of the inputs that a node looks at.
struct Input {
    column: u32,
    scale: Real,
    // Where its knots start in `parameters`.
    centres: u32,
    // The grid of the node's scaled positions.
    grid: f32,
}

fn listed_inputs(layer: LayerConfig, node: u32) -> u32 {
    return u32(parameters[layer.headers + node].y);
}

fn listed_input(layer: LayerConfig, node: u32, place: u32) -> Input {
    let at = node * layer.inputs + place;
    let column = u32(parameters[layer.scales + at].y);
    let scale = lanes(parameter(layer.scales + at)).a;
    return Input(column, scale, layer.centres + at * layer.knot_quads, parameters[layer.headers + node].z);
}

// A quad of rows along one input, scaled as its knots are. In float32 the product is rounded as the host rounds theirs,
// so a row that is a knot lies at distance zero under any bandwidth.
fn positions(layer: LayerConfig, input: Input, quad: u32) -> Real {
    var x: Real;
    if layer.reads_rows == 0u {
        x = clipped(stored(plane(layer.source, input.column, quad)));
    } else if !EXCEEDS_F32 && layer.half_rows == 1u {
        let packed = half_page[page_at(input.column, quad)];
        x = exactly(vec4f(unpack2x16float(packed.x), unpack2x16float(packed.y)));
    } else {
        x = row_column(input.column, quad);
    }
    if EXCEEDS_F32 {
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
// `gram_adjoint` has already made that of a collapsed node's block.
fn weighted(block: Block, adjoint: Block) -> Block {
    if is_collapsed() {
        return block;
    }
    return times_kernel(adjoint, block);
}
