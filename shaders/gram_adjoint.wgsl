// #import common block real tiles

// Starts the backward pass of a collapsed last node, for a tile of rows (x) and a tile of knots (y). Its value is the
// mean Φμ, and its deficits are replaced by k times, entry by entry, its adjoint (y − Φμ) wᵀ − Φ Gᵀ.

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    if group.y * TILE >= layer.knot_quads {
        return;
    }
    let place = group.yx * TILE + local.xy;
    var sum = Block();
    var value = zero();
    for (var first = 0u; first < layer.knot_quads; first += INNER) {
        let count = min(INNER, layer.knot_quads - first);
        stage(layer, layer.features, layer.spread, first, count, local, place);
        sum = multiply(sum, local, count);
        for (var inner = 0u; inner < count; inner++) {
            value = add_grid_columns(value, left_block(inner, local.y), lanes(parameter(layer.mean + first + inner)));
        }
    }
    if place.x >= layer.knot_quads || place.y >= quads() {
        return;
    }
    if place.x == 0u {
        store(plane(layer.values, 0u, place.y), rounded(value));
    }
    let residual = only(rounded(minus(response(place.y), value)), present(place.y));
    let fit = block_mad(repeated(residual), lanes(parameter(layer.cotangent_weights + place.x)), block_minus(Block(), sum));
    let at = block_at(layer, layer.gram, 0u, place.y, place.x);
    let adjoint = block_scaled(block_rounded(fit), place.y);
    store_block(at, layer.knot_quads, times_kernel(adjoint, load_block(at, layer.knot_quads)));
}
