// #import common block real kernel distances spans

// One layer of the composition: W(x) = Σₖ uₖ k_A(x, zₖ), for ROWS quads of rows (x) and a node (y).
// The Gram matrix passes through the registers, and none of it is stored. A workgroup reads neighbouring rows, and all of
// it the same knots.

// Adds four knots' terms. It rounds, so that how the sum is cut into dispatches does not show in the result.
fn add_knots(value: Real, squares: Block, weights: Real) -> Real {
    return rounded(add_columns(value, deficits(squares), lanes(weights)));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layer_of(id.z);
    let node = id.y;
    let apart = (quads() + ROWS - 1u) / ROWS;
    if id.x >= apart || node >= layer.nodes || call.span_start >= layer.knot_quads {
        return;
    }
    var places: Places;
    places.quad$r = min(id.x + $ru * apart, quads() - 1u);
    var value$r = first_value(layer, node, places.quad$r);
    let end = span_end(layer, node);
    let weights = layer.weights + node * layer.knot_quads;
    for (var first = call.span_start; first < end; first += COLUMNS) {
        places.knot_quad$c = min(first + $cu, end - 1u);
        let squares = squared_distances(layer, node, places);
        if first + $cu < end { value$r = add_knots(value$r, squares.at$r$c, parameter(weights + first + $cu)); }
    }
    if id.x + $ru * apart < quads() { store(plane(layer.values, node, places.quad$r), value$r); }
}
