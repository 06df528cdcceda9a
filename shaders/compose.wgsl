// #import common block real kernel

// One layer of the composition: W(x) = Σₖ uₖ k_A(x, zₖ), for a quad of rows (x) and a node (y).
// Two blocks of the Gram matrix are in registers at a time, and none is stored. A workgroup reads neighbouring rows,
// and all of it the same knots. With many knots and inputs the sum takes several dispatches.

// Adds four knots' terms. It rounds, so that how the sum is cut into dispatches does not show in the result.
fn add_knots(value: Real, squares: Block, weights: Real) -> Real {
    return rounded(add_columns(value, deficits(squares), lanes(weights)));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layer_of(id.z);
    let quad = id.x;
    let node = id.y;
    if quad >= quads() || node >= layer.nodes || call.span_start >= layer.knot_quads {
        return;
    }
    var value = lanes(parameter(layer.headers + node)).a;
    if call.span_start > 0u {
        value = load(plane(layer.values, node, quad));
    }
    let inputs = listed_inputs(layer, node);
    let end = select(min(call.span_end, layer.knot_quads), 0u, inputs == 0u);
    let weights = layer.weights + node * layer.knot_quads;
    for (var k = call.span_start; k < end; k += 2u) {
        let next = min(k + 1u, end - 1u);
        var first = Block();
        var second = Block();
        for (var j = 0u; j < inputs; j++) {
            let input = listed_input(layer, node, j);
            let x = positions(layer, input, quad);
            first = add_squares(first, gaps(x, parameter(input.centres + k)));
            second = add_squares(second, gaps(x, parameter(input.centres + next)));
        }
        value = add_knots(value, first, parameter(weights + k));
        if next > k {
            value = add_knots(value, second, parameter(weights + next));
        }
    }
    store(plane(layer.values, node, quad), value);
}
