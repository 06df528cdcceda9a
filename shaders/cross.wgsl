// #import common block real sums tiles

// One chunk's (x) share of one tile (y) of ΦᵀΦ. It is symmetric, so only tiles of the lower triangle are worked out,
// and one on the diagonal reads its features once. The first column of blocks also gives Φᵀy.
// The sums hold Φᵀy, then the blocks of the lower triangle row after row.

// Four rows, each as a vector of four knots.
fn feature_rows(layer: LayerConfig, quad: u32, knot_quad: u32) -> Block {
    let at = block_at(layer, layer.features, 0u, quad, min(knot_quad, layer.knot_quads - 1u));
    return transposed(load_block(at, layer.knot_quads));
}

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    var tile = vec2u(group.y, 0u);
    while tile.x > tile.y {
        tile = vec2u(tile.x - tile.y - 1u, tile.y + 1u);
    }
    if tile.y * TILE >= layer.knot_quads {
        return;
    }
    let column = tile.x * TILE + local.x;
    let row = tile.y * TILE + local.y;
    let end = chunk_end(group.x);
    var sum = Block();
    var along_response = zero();
    for (var first = group.x * CHUNK_QUADS; first < end; first += INNER) {
        let count = min(INNER, end - first);
        workgroupBarrier();
        if local.y < count {
            var features = feature_rows(layer, first + local.y, column);
            put_right(local.y, local.x, features);
            if tile.x != tile.y {
                features = feature_rows(layer, first + local.y, tile.y * TILE + local.x);
            }
            put_left(local.y, local.x, features);
        }
        workgroupBarrier();
        if column <= row && row < layer.knot_quads {
            sum = multiply(sum, local, count);
            for (var inner = 0u; inner < select(0u, count, column == 0u); inner++) {
                let y = on_grid(response(first + inner), FEATURE_GRID);
                along_response = add_grid_columns(along_response, left_block(inner, local.y), lanes(y));
            }
        }
    }
    if column <= row && row < layer.knot_quads {
        let sums = other_sums(layer);
        let at = layer.knot_quads + 4u * (row * (row + 1u) / 2u + column);
        add_partial(sums, group.x, at, sum.a);
        add_partial(sums, group.x, at + 1u, sum.b);
        add_partial(sums, group.x, at + 2u, sum.c);
        add_partial(sums, group.x, at + 3u, sum.d);
        if column == 0u {
            add_partial(sums, group.x, row, along_response);
        }
    }
}
