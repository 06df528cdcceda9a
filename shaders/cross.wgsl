// #import common block real sums tiles

// One chunk's (x) share of one tile (y) of ΦᵀΦ. It is symmetric, so only tiles of the lower triangle are worked out,
// and one on the diagonal reads its features once. The tiles are square, so an invocation has one block. The workgroups
// after the last tile give Φᵀy, with a chunk and a knot quad to each invocation. The sums hold Φᵀy, then the blocks of the
// lower triangle row after row.

// Four rows, each as a vector of four knots.
fn feature_rows(layer: LayerConfig, quad: u32, knot_quad: u32) -> Block {
    let at = block_at(layer, layer.features, 0u, quad, min(knot_quad, layer.knot_quads - 1u));
    return transposed(load_block(at, layer.knot_quads));
}

fn add_along_response(layer: LayerConfig, chunk: u32, knot_quad: u32) {
    var sum = zero();
    for (var quad = chunk * CHUNK_QUADS; quad < chunk_end(chunk); quad++) {
        let y = on_grid(response(quad), vec4f(FEATURE_GRID));
        sum = add_grid_columns(sum, feature_rows(layer, quad, knot_quad), lanes(y));
    }
    add_partial(other_sums(layer), chunk, knot_quad, sum);
}

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let side = (layer.knot_quads + TILE - 1u) / TILE;
    let tiles = side * (side + 1u) / 2u;
    if group.y >= tiles {
        let workgroups = (layer.knot_quads + TILE * TILE - 1u) / (TILE * TILE);
        let place = ((group.x * workgroups + group.y - tiles) * TILE + local.y) * TILE + local.x;
        if group.y - tiles < workgroups && place < chunks() * layer.knot_quads {
            add_along_response(layer, place / layer.knot_quads, place % layer.knot_quads);
        }
        return;
    }
    var tile = vec2u(group.y, 0u);
    while tile.x > tile.y {
        tile = vec2u(tile.x - tile.y - 1u, tile.y + 1u);
    }
    let column = tile.x * TILE + local.x;
    let row = tile.y * TILE + local.y;
    let end = chunk_end(group.x);
    var sum = Product();
    for (var first = group.x * CHUNK_QUADS; first < end; first += INNER) {
        let quad = first + local.y;
        workgroupBarrier();
        if local.y < INNER {
            var features = Block();
            if quad < end {
                features = feature_rows(layer, quad, column);
            }
            put_right(local.y, local.x, features);
            if quad < end && tile.x != tile.y {
                features = feature_rows(layer, quad, tile.y * TILE + local.x);
            }
            put_left(local.y, local.x, features);
        }
        workgroupBarrier();
        sum = multiply(sum, local, $iu);
    }
    if column <= row && row < layer.knot_quads {
        let sums = other_sums(layer);
        let at = layer.knot_quads + 4u * (row * (row + 1u) / 2u + column);
        add_partial(sums, group.x, at, sum.at00.a);
        add_partial(sums, group.x, at + 1u, sum.at00.b);
        add_partial(sums, group.x, at + 2u, sum.at00.c);
        add_partial(sums, group.x, at + 3u, sum.at00.d);
    }
}
