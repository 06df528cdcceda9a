// #import common block real tiles

// Starts the backward pass of a collapsed last node, for a tile of rows (x) and a tile of knots (y). Its deficits are
// replaced by k times, entry by entry, their adjoint (y − Φμ) wᵀ − Φ Gᵀ. Its plane of adjoints gets the residuals y − Φμ.

fn residuals(quad: u32, mean: Real) -> Real {
    return only(rounded(minus(response(min(quad, quads() - 1u)), mean)), present(quad));
}

fn store_adjoint(layer: LayerConfig, quad: u32, knot_quad: u32, residual: Real, spread: Block) {
    if knot_quad < layer.knot_quads && quad < quads() {
        let weights = lanes(parameter(layer.cotangent_weights + knot_quad));
        let adjoint = block_scaled(block_rounded(block_mad(repeated(residual), weights, block_minus(Block(), spread))), quad);
        let at = block_at(layer, layer.gram, 0u, quad, knot_quad);
        store_block(at, layer.knot_quads, times_kernel(adjoint, load_block(at, layer.knot_quads)));
    }
}

@compute @workgroup_size(ACROSS, DOWN)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let corner = group.yx * vec2u(TILE, ROW_TILE);
    if corner.x >= layer.knot_quads {
        return;
    }
    var sum = Product();
    var mean$r = zero();
    for (var first = 0u; first < layer.knot_quads; first += INNER) {
        let count = min(INNER, layer.knot_quads - first);
        stage(layer, layer.features, layer.spread, first, count, local, corner);
        for (var inner = 0u; inner < count; inner++) {
            sum = multiply(sum, local, inner);
            let coefficients = lanes(parameter(layer.mean + first + inner));
            mean$r = add_grid_columns(mean$r, left_block(inner, local.y + $ru * DOWN), coefficients);
        }
    }
    let quad$r = corner.y + local.y + $ru * DOWN;
    let residual$r = residuals(quad$r, mean$r);
    if corner.x + local.x == 0u && quad$r < quads() { store(plane(layer.adjoints, 0u, quad$r), residual$r); }
    store_adjoint(layer, quad$r, corner.x + local.x + $cu * ACROSS, residual$r, sum.at$r$c);
}
