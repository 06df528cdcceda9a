// #import common block real kernel

// One block (x) of a node's (y) multibandwidth Gram matrix between the slab's rows and the knots.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layer_of(id.z);
    let node = id.y;
    if node >= layer.nodes || id.x >= quads() * layer.knot_quads {
        return;
    }
    let quad = id.x / layer.knot_quads;
    let k = id.x % layer.knot_quads;
    var squares = Block();
    let inputs = listed_inputs(layer, node);
    for (var j = 0u; j < inputs; j++) {
        let input = listed_input(layer, node, j);
        squares = add_squares(squares, gaps(positions(layer, input, quad), parameter(input.centres + k)));
    }
    let entries = block_on_grid(deficits(squares), parameters[layer.headers + node].w);
    store_block(block_at(layer, layer.gram, node, quad, k), layer.knot_quads, entries);
}
