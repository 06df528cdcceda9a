// Matrix products by workgroups of ACROSS × DOWN invocations, each of which keeps ROWS × COLUMNS blocks of the result in
// registers. A tile is TILE quads wide and ROW_TILE quads high. The factors pass through workgroup memory INNER quads of
// the inner index at a time, so a workgroup reads each entry once. The inner index always runs in order, so none of
// these sizes changes a bit.

const ACROSS = TILE / COLUMNS;
const DOWN = TILE * COLUMNS;
const ROW_TILE = DOWN * ROWS;

// [inner quad][inner index][place in the tile]. The spare place spreads a column over the memory banks.
var<workgroup> left_tile: array<array<array<Real, ROW_TILE + 1u>, 4u>, INNER>;
var<workgroup> right_tile: array<array<array<Real, TILE + 1u>, 4u>, INNER>;

// An invocation's blocks. They lie DOWN and ACROSS apart.
struct Product {
    at$r$c: Block,
}

// A block's columns are four values of the inner index.
fn put_left(inner: u32, place: u32, block: Block) {
    left_tile[inner][0][place] = block.a;
    left_tile[inner][1][place] = block.b;
    left_tile[inner][2][place] = block.c;
    left_tile[inner][3][place] = block.d;
}

fn put_right(inner: u32, place: u32, block: Block) {
    right_tile[inner][0][place] = block.a;
    right_tile[inner][1][place] = block.b;
    right_tile[inner][2][place] = block.c;
    right_tile[inner][3][place] = block.d;
}

fn left_block(inner: u32, place: u32) -> Block {
    return Block(left_tile[inner][0][place], left_tile[inner][1][place], left_tile[inner][2][place], left_tile[inner][3][place]);
}

fn add_outer(before: Product, local: vec3u, inner: u32, index: u32) -> Product {
    var sum = before;
    let left$r = repeated(left_tile[inner][index][local.y + $ru * DOWN]);
    let right$c = lanes(right_tile[inner][index][local.x + $cu * ACROSS]);
    sum.at$r$c = block_grid_mad(right$c, left$r, sum.at$r$c);
    return sum;
}

// Adds one staged quad to this invocation's blocks.
fn multiply(before: Product, local: vec3u, inner: u32) -> Product {
    let two = add_outer(add_outer(before, local, inner, 0u), local, inner, 1u);
    return add_outer(add_outer(two, local, inner, 2u), local, inner, 3u);
}

// Stages `count` knot quads from `first` on, of the rows × knots matrix at `left` in `scratch` and the knots × knots one
// at `right` in `parameters`. `corner` holds the tile's first knot quad and its first quad of rows. Where the tile
// overhangs, it repeats the last.
fn stage(layer: LayerConfig, left: u32, right: u32, first: u32, count: u32, local: vec3u, corner: vec2u) {
    let stride = layer.knot_quads;
    workgroupBarrier();
    if local.x < count {
        let at$r = block_at(layer, left, 0u, min(corner.y + local.y + $ru * DOWN, quads() - 1u), first + local.x);
        put_left(local.x, local.y + $ru * DOWN, load_block(at$r, stride));
    }
    let inner = local.y / COLUMNS;
    if inner < count {
        let place = local.y % COLUMNS * ACROSS + local.x;
        let at = right + 4u * (first + inner) * stride + min(corner.x + place, stride - 1u);
        put_right(inner, place, Block(parameter(at), parameter(at + stride), parameter(at + 2u * stride), parameter(at + 3u * stride)));
    }
    workgroupBarrier();
}
