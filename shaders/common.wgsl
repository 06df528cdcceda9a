// What every pass shares: the bindings, and how numbers lie in them.
//
// Rows go four to a vector, called a quad, and so do knots. A rows × knots matrix is made of 4 × 4 blocks whose
// columns are knots. It exists only for the current slab of rows. Sums over rows are taken a chunk at a time, and
// `reduce` adds the chunks in order, so no result depends on the slab's size, the tiles or the other chains.
//
// A Gram matrix holds the deficits k − 1, which keep their precision where a node is smooth and every k is near 1.
//
// Every pass is written for `Real`, four numbers in one of the arithmetics of real/. In every dispatch z is the chain.
// Offsets count vectors. The host puts its constants in front of this file.

// One dispatch.
struct Step {
    // Every chain's last layer is in the last slot; a chain that lacks a hidden layer has no nodes in its slot.
    slot: u32,
    slots: u32,
    // The quads that the scratch planes have room for.
    capacity: u32,
    // How far the low halves of wide numbers lie behind the high ones.
    low_parameters: u32,
    low_scratch: u32,
    // The knot quads that this dispatch of `compose` covers.
    span_start: u32,
    span_end: u32,
    // 1 where the last node is integrated out.
    collapsed: u32,
    // The rows' number of inputs.
    inputs: u32,
    // Zero, but no compiler can know that.
    zero: u32,
}

// The rows that a dispatch covers: where they start in the page, their number, and the page's length.
struct Slab {
    first_quad: u32,
    rows: u32,
    page_quads: u32,
}

// One layer of one chain.
struct Plan {
    nodes: u32,
    inputs: u32,
    knot_quads: u32,
    // 1 where the inputs are the rows' own, and 1 where their float16 copy will do.
    reads_rows: u32,
    half_rows: u32,

    // In `parameters`. A node lists only the inputs that it looks at, but has room for all.
    // [node][listed input][knot quad]; scaled already, unless the arithmetic is wide.
    centres: u32,
    // [node][listed input]: the scale, and which input it is.
    scales: u32,
    // [node][knot quad]
    weights: u32,
    // [node]: Σ u, and the length of the list.
    offsets: u32,
    // For a collapsed last node: L⁻ᵀ as [knot][knot quad] and L⁻¹1; then Gᵀ likewise, μ and w.
    whitener: u32,
    feature_offsets: u32,
    spread: u32,
    mean: u32,
    seed_weights: u32,

    // In `scratch`, planes of [node][quad]: the nodes' values before the clip, and their adjoints.
    values: u32,
    pulls: u32,
    // The same two of the layer before.
    source: u32,
    source_pulls: u32,
    // Blocks, as [node][quad][column][knot quad].
    gram: u32,
    features: u32,

    // The chain's sums: `length` vectors for each chunk in `scratch`, and as many pairs in `totals`.
    partials: u32,
    length: u32,
    totals: u32,
    // Where this layer's moments start among them.
    moments: u32,
}

@group(0) @binding(0) var<uniform> step: Step;
@group(0) @binding(1) var<uniform> slab: Slab;
// A page of rows: [column][quad], with y the last column; then the same again for the low halves.
@group(0) @binding(2) var<storage, read> page: array<vec4f>;
// Its inputs in float16.
@group(0) @binding(3) var<storage, read> half_page: array<vec2u>;
@group(0) @binding(4) var<storage, read> plans: array<Plan>;
@group(0) @binding(5) var<storage, read> parameters: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> scratch: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> totals: array<vec4f>;

fn plan_of(chain: u32) -> Plan {
    return plans[chain * step.slots + step.slot];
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

// 1 for each row of a quad that exists, else 0.
fn present(quad: u32) -> Real {
    return exactly(select(vec4f(0.0), vec4f(1.0), 4u * quad + vec4u(0u, 1u, 2u, 3u) < vec4u(slab.rows)));
}

fn is_collapsed() -> bool {
    return step.collapsed == 1u && step.slot + 1u == step.slots;
}

fn exactly(value: vec4f) -> Real {
    return real(value, vec4f());
}

fn parameter(at: u32) -> Real {
    if WIDE {
        return real(parameters[at], parameters[at + step.low_parameters]);
    }
    return exactly(parameters[at]);
}

fn stored(at: u32) -> Pair {
    if WIDE {
        return Pair(scratch[at], scratch[at + step.low_scratch]);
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
    if WIDE {
        scratch[at + step.low_scratch] = pair.low;
    }
}

fn page_at(column: u32, quad: u32) -> u32 {
    return column * slab.page_quads + slab.first_quad + quad;
}

fn row_column(column: u32, quad: u32) -> Real {
    if WIDE {
        return real(page[page_at(column, quad)], page[page_at(step.inputs + 1u + column, quad)]);
    }
    return exactly(page[page_at(column, quad)]);
}

fn response(quad: u32) -> Real {
    return row_column(step.inputs, quad);
}

fn plane(start: u32, node: u32, quad: u32) -> u32 {
    return start + node * step.capacity + quad;
}

// Ψ
fn clipped(a: Pair) -> Real {
    let size = abs(a.high);
    let binds = (size > vec4f(1.0)) | ((size == vec4f(1.0)) & (a.high * a.low > vec4f()));
    return real(select(a.high, sign(a.high), binds), select(a.low, vec4f(), binds));
}

// An adjoint, where the clip lets it pass and the row exists.
fn through_clip(pull: Real, value: Pair, quad: u32) -> Real {
    return times(times(pull, present(quad)), exactly(select(vec4f(), vec4f(1.0), abs(value.high) < vec4f(1.0))));
}

// A block's columns lie apart, so that neighbouring knot quads read and write neighbouring vectors.
fn block_at(plan: Plan, start: u32, node: u32, quad: u32, knot_quad: u32) -> u32 {
    return start + 4u * (node * step.capacity + quad) * plan.knot_quads + knot_quad;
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

fn partial_at(plan: Plan, chunk: u32) -> u32 {
    return plan.partials + chunk * plan.length;
}
