// What every pass shares: the bindings, and how numbers lie in them.
//
// - A quad is four rows, or four knots, in one vec4.
// - A chunk is the CHUNK_QUADS quads of rows that one workgroup sums over.
// - A slab is a batch of rows. A rows × knots matrix exists only for the current slab, as 4 × 4 blocks whose columns
//   are knots.
// - A plane has one number for each row, and so can hold a band: a run of several slabs.
// - A page is the rows that fit in one binding.
// - A slot is a layer's place among those of a group's deepest chain.
//
// No result depends on the size of a slab or a band, on the tiles or on the other chains.
//
// A Gram matrix holds the deficits k − 1, which keep their precision where a node is smooth and every k is near 1.
//
// Every pass is written for `Real`, four numbers in one of the arithmetics of real/. In every dispatch z is the chain.
// Offsets count vectors. The host puts its constants in front of this file, and real/pair.wgsl behind it.
//
// No compiler promises to unroll a loop, so the host does. It repeats a line that has a dollar sign and r, c, i or j, with
// each index in place of those two: r up to ROWS, c up to COLUMNS, i up to INNER, and j up to 4.

// One call of a shader, which is the same for all its dispatches.
struct CallConfig {
    // Every chain's last layer is in the last slot; a chain that lacks a hidden layer has no nodes in its slot.
    slot: u32,
    slots: u32,
    // The quads that a matrix has room for, and a plane.
    matrix_quads: u32,
    plane_quads: u32,
    // How far the low halves of extended-precision numbers lie behind the high ones.
    low_parameters: u32,
    low_scratch: u32,
    // The knot quads that this dispatch of `compose` covers.
    span_start: u32,
    span_end: u32,
    // The node that `whiten` and `nystrom` work on.
    node: u32,
    // 1 where the last node is integrated out, and 1 where a joint backward pass follows.
    collapsed: u32,
    joint: u32,
    // The rows' number of inputs.
    inputs: u32,
    // 1 where they have weights.
    weighted: u32,
    // Their columns in a page, and the family of their observed responses.
    columns: u32,
    family: u32,
    // Zero, but no compiler can know that.
    zero: u32,
}

// The rows that a dispatch covers: a slab, or a band.
struct Slab {
    rows: u32,
    // Where they start in the table, in their page and in the planes.
    table_quad: u32,
    page_quad: u32,
    plane_quad: u32,
    // The page's length.
    page_quads: u32,
}

// The sizes of one layer of one chain, and where its numbers lie.
struct LayerConfig {
    nodes: u32,
    inputs: u32,
    knot_quads: u32,
    // 1 where the inputs are the rows' own.
    reads_rows: u32,

    // In `parameters`. A node lists only the inputs that it looks at, but has room for all.
    // [node][listed input][knot quad], scaled already.
    centres: u32,
    // [node][listed input]: the scale, which input it is, and the grid of its squared differences.
    scales: u32,
    // [node][knot quad]
    weights: u32,
    // [node]: Σ u, the length of the list, and the grids of the positions and of the deficits.
    headers: u32,
    // For the nodes that are whitened: L⁻ᵀ as [node][knot][knot quad], and L⁻¹1 as [node][knot quad].
    whitener: u32,
    feature_offsets: u32,
    // [node]: the score, the share, the jitter and its discount, which `nystrom` takes.
    scores: u32,
    // For a collapsed last node: Gᵀ as [knot][knot quad], μ and w.
    spread: u32,
    mean: u32,
    cotangent_weights: u32,
    // The likelihood's three constants, and the link's unit.
    likelihood: u32,

    // In `scratch`, planes of [node][quad]: the nodes' values before the clip, and their adjoints.
    values: u32,
    adjoints: u32,
    // The values and the adjoints of the layer before.
    source: u32,
    source_adjoints: u32,
    // Blocks, as [node][quad][column][knot quad].
    gram: u32,
    features: u32,

    // In `totals`, as pairs. The chain's results: SQUARES of the misfit, then `length` others.
    results: u32,
    length: u32,
    // The partial sums of the first, as [SQUARE_BINS][SQUARES], and of the others, as [`bins`][`length`].
    square_partials: u32,
    partials: u32,
    bins: u32,
    // Where this layer's moments start among the others.
    moments: u32,
}

@group(0) @binding(0) var<uniform> call: CallConfig;
@group(0) @binding(1) var<uniform> slab: Slab;
// A page of rows: [column][quad]; then the same again for the low halves. After the inputs comes y. Rows with weights
// have y times the root of the weight there, and then that root, which is at most 1. Any observed responses come last, with
// their own weights and the link's offsets.
@group(0) @binding(2) var<storage, read> page: array<vec4f>;
@group(0) @binding(3) var<storage, read> layers: array<LayerConfig>;
@group(0) @binding(4) var<storage, read> parameters: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> scratch: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> totals: array<vec4f>;

fn layer_of(chain: u32) -> LayerConfig {
    return layers[chain * call.slots + call.slot];
}

fn quads() -> u32 {
    return (slab.rows + 3u) / 4u;
}

fn chunks() -> u32 {
    return (quads() + CHUNK_QUADS - 1u) / CHUNK_QUADS;
}

fn chunk_end(chunk: u32) -> u32 {
    return min(quads(), (chunk + 1u) * CHUNK_QUADS);
}

// Which rows of a quad exist.
fn present(quad: u32) -> vec4<bool> {
    return 4u * quad + vec4u(0u, 1u, 2u, 3u) < vec4u(slab.rows);
}

fn is_collapsed() -> bool {
    return call.collapsed == 1u && call.slot + 1u == call.slots;
}

fn exactly(value: vec4f) -> Real {
    return real(value, vec4f());
}

// Never write `Real()`: where `Real` is an alias of vec4f, naga's HLSL would define that type's zero twice.
fn zero() -> Real {
    return exactly(vec4f());
}

fn parameter(at: u32) -> Real {
    if EXCEEDS_F32 {
        return real(parameters[at], parameters[at + call.low_parameters]);
    }
    return exactly(parameters[at]);
}

fn stored(at: u32) -> Pair {
    if EXCEEDS_F32 {
        return Pair(scratch[at], scratch[at + call.low_scratch]);
    }
    return Pair(scratch[at], vec4f());
}

fn load(at: u32) -> Real {
    let pair = stored(at);
    return real(pair.high, pair.low);
}

fn store(at: u32, value: Real) {
    let pair = halves(value);
    scratch[at] = pair.high;
    if EXCEEDS_F32 {
        scratch[at + call.low_scratch] = pair.low;
    }
}

fn page_at(column: u32, quad: u32) -> u32 {
    return column * slab.page_quads + slab.page_quad + quad;
}

fn row_column(column: u32, quad: u32) -> Real {
    if EXCEEDS_F32 {
        return real(page[page_at(column, quad)], page[page_at(call.columns + column, quad)]);
    }
    return exactly(page[page_at(column, quad)]);
}

fn response(quad: u32) -> Real {
    return row_column(call.inputs, quad);
}

// A number of each row, times the root of its weight.
fn scaled(value: Real, quad: u32) -> Real {
    if call.weighted == 0u {
        return value;
    }
    return rounded(times(rounded(value), row_column(call.inputs + 1u, quad)));
}

fn plane(start: u32, node: u32, quad: u32) -> u32 {
    return start + node * call.plane_quads + slab.plane_quad + quad;
}

// Ψ, of a pair that `rounded` has made.
fn clipped(a: Pair) -> Real {
    let size = abs(a.high);
    let binds = (size > vec4f(1.0)) | ((size == vec4f(1.0)) & (a.high * a.low > vec4f()));
    return real(select(a.high, sign(a.high), binds), select(a.low, vec4f(), binds));
}

// An adjoint, where the clip lets it pass and the row exists.
fn through_clip(adjoint: Real, value: Pair, quad: u32) -> Real {
    return only(adjoint, present(quad) & (abs(value.high) < vec4f(1.0)));
}

// A block's columns lie apart, so that neighbouring knot quads read and write neighbouring vectors.
fn block_at(layer: LayerConfig, start: u32, node: u32, quad: u32, knot_quad: u32) -> u32 {
    return start + 4u * (node * call.matrix_quads + quad) * layer.knot_quads + knot_quad;
}

fn load_block(at: u32, stride: u32) -> Block {
    return Block(load(at), load(at + stride), load(at + 2u * stride), load(at + 3u * stride));
}

fn store_block(at: u32, stride: u32, block: Block) {
    store(at, block.a);
    store(at + stride, block.b);
    store(at + 2u * stride, block.c);
    store(at + 3u * stride, block.d);
}

fn total(at: u32) -> Pair {
    return Pair(totals[2u * at], totals[2u * at + 1u]);
}

fn set_total(at: u32, value: Pair) {
    totals[2u * at] = value.high;
    totals[2u * at + 1u] = value.low;
}
