// The squared distances that an invocation has in registers: between ROWS quads of rows and COLUMNS quads of knots.

struct Squares {
    at$r$c: Block,
}

// Which quads those are.
struct Places {
    quad$r: u32,
    knot_quad$c: u32,
}

fn squares_from(layer: LayerConfig, node: u32, places: Places, reads_rows: bool) -> Squares {
    var squares = Squares();
    let inputs = listed_inputs(layer, node);
    for (var j = 0u; j < inputs; j++) {
        let input = listed_input(layer, node, j);
        let x$r = positions(layer, input, places.quad$r, reads_rows);
        let z$c = parameter(input.centres + places.knot_quad$c);
        squares.at$r$c = add_squares(squares.at$r$c, gaps(x$r, z$c));
    }
    return squares;
}

// Each kind of input gets a loop of its own, which then has no branch.
fn squared_distances(layer: LayerConfig, node: u32, places: Places) -> Squares {
    if layer.reads_rows == 1u {
        return squares_from(layer, node, places, true);
    }
    return squares_from(layer, node, places, false);
}
