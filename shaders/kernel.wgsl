// A node's kernel between a quad of rows and a quad of knots.

// One of the inputs that a node looks at.
struct Input {
    column: u32,
    scale: Real,
    // Where its knots start in `parameters`.
    centres: u32,
    // The grid of the node's scaled positions, and that of the squared differences along this input.
    grid: f32,
    square_grid: f32,
}

fn listed_inputs(layer: LayerConfig, node: u32) -> u32 {
    return u32(parameters[layer.headers + node].y);
}

fn listed_input(layer: LayerConfig, node: u32, place: u32) -> Input {
    let at = node * layer.inputs + place;
    let entry = parameters[layer.scales + at];
    let scale = lanes(parameter(layer.scales + at)).a;
    return Input(u32(entry.y), scale, layer.centres + at * layer.knot_quads, parameters[layer.headers + node].z, entry.z);
}

// A quad of rows along one input, scaled as its knots are. In float32 the product is rounded as the host rounds theirs,
// so a row that is a knot lies at distance zero under any bandwidth.
fn positions(layer: LayerConfig, input: Input, quad: u32, reads_rows: bool) -> Real {
    var x: Real;
    if reads_rows {
        x = row_column(input.column, quad);
    } else {
        x = clipped(stored(plane(layer.source, input.column, quad)));
    }
    if EXCEEDS_F32 {
        return on_grid(times(x, input.scale), vec4f(input.grid));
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
