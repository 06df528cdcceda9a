// Matrix products by workgroups of TILE × TILE invocations, each of which keeps one block of the result in registers.
// The factors pass through workgroup memory INNER quads of the inner index at a time, so a workgroup reads each entry
// once. The inner index always runs in order, so TILE and INNER change no bit.

// One more than a tile, which spreads a column over the memory banks.
const PITCH = TILE + 1u;

// [inner index][place in the tile]
var<workgroup> left_tile: array<Real, 4u * INNER * PITCH>;
var<workgroup> right_tile: array<Real, 4u * INNER * PITCH>;

// A block's columns are four values of the inner index.
fn put_left(inner_quad: u32, place: u32, block: Block) {
    let at = 4u * inner_quad * PITCH + place;
    left_tile[at] = block.a;
    left_tile[at + PITCH] = block.b;
    left_tile[at + 2u * PITCH] = block.c;
    left_tile[at + 3u * PITCH] = block.d;
}

fn put_right(inner_quad: u32, place: u32, block: Block) {
    let at = 4u * inner_quad * PITCH + place;
    right_tile[at] = block.a;
    right_tile[at + PITCH] = block.b;
    right_tile[at + 2u * PITCH] = block.c;
    right_tile[at + 3u * PITCH] = block.d;
}

fn left_block(inner_quad: u32, place: u32) -> Block {
    let at = 4u * inner_quad * PITCH + place;
    return Block(left_tile[at], left_tile[at + PITCH], left_tile[at + 2u * PITCH], left_tile[at + 3u * PITCH]);
}

// Adds the first `count` staged quads to this invocation's block.
fn multiply(block: Block, local: vec3u, count: u32) -> Block {
    var sum = block;
    for (var inner = 0u; inner < count; inner++) {
        let left = left_block(inner, local.y);
        let at = 4u * inner * PITCH + local.x;
        sum = block_grid_mad(lanes(right_tile[at]), repeated(left.a), sum);
        sum = block_grid_mad(lanes(right_tile[at + PITCH]), repeated(left.b), sum);
        sum = block_grid_mad(lanes(right_tile[at + 2u * PITCH]), repeated(left.c), sum);
        sum = block_grid_mad(lanes(right_tile[at + 3u * PITCH]), repeated(left.d), sum);
    }
    return sum;
}

// Stages `count` knot quads from `first` on, of the rows × knots matrix at `left` in `scratch` and the knots × knots one
// at `right` in `parameters`. `place` holds this invocation's knot quad and its quad of rows.
fn stage(layer: LayerConfig, left: u32, right: u32, first: u32, count: u32, local: vec3u, place: vec2u) {
    workgroupBarrier();
    if local.x < count && place.y < quads() {
        put_left(local.x, local.y, load_block(block_at(layer, left, 0u, place.y, first + local.x), layer.knot_quads));
    }
    if local.y < count && place.x < layer.knot_quads {
        let stride = layer.knot_quads;
        let at = right + 4u * (first + local.y) * stride + place.x;
        let block = Block(parameter(at), parameter(at + stride), parameter(at + 2u * stride), parameter(at + 3u * stride));
        put_right(local.y, local.x, block);
    }
    workgroupBarrier();
}
