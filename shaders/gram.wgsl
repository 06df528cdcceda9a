// #import common block real kernel distances

// ROWS × COLUMNS blocks (x) of a node's (y) multibandwidth Gram matrix between the slab's rows and the knots. The columns
// lie apart, so that neighbouring invocations write neighbouring blocks.

fn store_deficits(layer: LayerConfig, node: u32, quad: u32, knot_quad: u32, squares: Block) {
    if quad < quads() && knot_quad < layer.knot_quads {
        let entries = block_on_grid(deficits(squares), vec4f(parameters[layer.headers + node].w));
        store_block(block_at(layer, layer.gram, node, quad, knot_quad), layer.knot_quads, entries);
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layer_of(id.z);
    let node = id.y;
    let apart = max((layer.knot_quads + COLUMNS - 1u) / COLUMNS, 1u);
    let corner = vec2u(id.x % apart, id.x / apart * ROWS);
    if node >= layer.nodes || corner.y >= quads() {
        return;
    }
    var places: Places;
    places.quad$r = min(corner.y + $ru, quads() - 1u);
    places.knot_quad$c = min(corner.x + $cu * apart, layer.knot_quads - 1u);
    let squares = squared_distances(layer, node, places);
    store_deficits(layer, node, corner.y + $ru, corner.x + $cu * apart, squares.at$r$c);
}
