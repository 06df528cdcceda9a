// What every pass shares: the bindings, and how numbers lie in them.
//
// Rows go four to a vector, called a quad, and so do knots. A rows × knots matrix is made of 4 × 4 blocks whose
// columns are knots. It exists only for the current slab of rows. Sums over rows are taken a chunk at a time, and
// `reduce` adds the chunks in order, so no result depends on the slab's size or on the other chains.
//
// A Gram matrix holds the deficits k − 1, which keep their precision where a node is smooth and every k is near 1.
//
// In every dispatch z is the chain. Offsets count vectors. The host puts its constants in front of this file.

// One dispatch.
struct Step {
    // Every chain's last layer is in the last slot; a chain that lacks a hidden layer has no nodes in its slot.
    slot: u32,
    slots: u32,
    // The slab: where it starts in the page, its rows, and the quads that the scratch planes have room for.
    first_quad: u32,
    rows: u32,
    capacity: u32,
    page_quads: u32,
    // How far the low halves of the parameters lie behind the high ones.
    low_parameters: u32,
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

// One layer of one chain.
struct Plan {
    nodes: u32,
    inputs: u32,
    knot_quads: u32,
    // 1 where the inputs are the rows' own.
    reads_rows: u32,

    // In `parameters`: [input][knot quad], [node][input] with every lane alike, [node][knot quad], and each
    // node's Σ u with every lane alike.
    centres: u32,
    scales: u32,
    weights: u32,
    offsets: u32,
    // For a collapsed last node: L⁻ᵀ in blocks and L⁻¹1; then Gᵀ in blocks, μ and w.
    whitener: u32,
    feature_offsets: u32,
    spread: u32,
    mean: u32,
    seed_weights: u32,

    // In `scratch`, planes of [node][quad]: the nodes' values before the clip, their low halves, and their adjoints.
    values: u32,
    low_values: u32,
    pulls: u32,
    // The same three of the layer before.
    source: u32,
    low_source: u32,
    source_pulls: u32,
    // Blocks of [node][quad][knot quad].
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
// A page of rows: [column][quad], with y the last column; then the same again for the low halves.
@group(0) @binding(1) var<storage, read> page: array<vec4f>;
@group(0) @binding(2) var<storage, read> plans: array<Plan>;
@group(0) @binding(3) var<storage, read> parameters: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> scratch: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> totals: array<vec4f>;

fn plan_of(chain: u32) -> Plan {
    return plans[chain * step.slots + step.slot];
}

fn quads() -> u32 {
    return (step.rows + 3u) / 4u;
}

fn chunks() -> u32 {
    return (quads() + CHUNK_QUADS - 1u) / CHUNK_QUADS;
}

fn chunk_end(chunk: u32) -> u32 {
    return min(quads(), (chunk + 1u) * CHUNK_QUADS);
}

// 1 for each row of a quad that exists, else 0.
fn present(quad: u32) -> vec4f {
    return select(vec4f(0.0), vec4f(1.0), 4u * quad + vec4u(0u, 1u, 2u, 3u) < vec4u(step.rows));
}

fn column_high(column: u32, quad: u32) -> vec4f {
    return page[column * step.page_quads + step.first_quad + quad];
}

fn column_low(column: u32, quad: u32) -> vec4f {
    return column_high(step.inputs + 1u + column, quad);
}

fn response(quad: u32) -> vec4f {
    return column_high(step.inputs, quad);
}

fn plane(start: u32, node: u32, quad: u32) -> u32 {
    return start + node * step.capacity + quad;
}

fn layer_input(plan: Plan, input: u32, quad: u32) -> vec4f {
    if plan.reads_rows == 1u {
        return column_high(input, quad);
    }
    return clamp(scratch[plane(plan.source, input, quad)], vec4f(-1.0), vec4f(1.0));
}

// The scaled differences along one input, between four rows and four knots. They are taken directly: the expanded
// square would cancel under large bandwidths.
fn gaps(x: vec4f, z: vec4f, scale: vec4f) -> mat4x4f {
    return mat4x4f((x - z.x) * scale, (x - z.y) * scale, (x - z.z) * scale, (x - z.w) * scale);
}

fn entrywise(a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]);
}

// Each row of a block times its own factor.
fn by_row(block: mat4x4f, factor: vec4f) -> mat4x4f {
    return entrywise(block, mat4x4f(factor, factor, factor, factor));
}

// 2⁻ᵗ − 1 for t ≥ 0. The built-in exponential would lose a small t's digits.
fn deficit(t: vec4f) -> vec4f {
    var slope = vec4f(SINGLE[0]) * -t + SINGLE[1];
    slope = (((slope * -t + SINGLE[2]) * -t + SINGLE[3]) * -t + SINGLE[4]) * -t + SINGLE[5];
    return select(exp2(-min(t, vec4f(40.0))) - 1.0, slope * -t, t < vec4f(0.5));
}

fn block_at(plan: Plan, start: u32, node: u32, quad: u32, knot_quad: u32) -> u32 {
    return start + 4u * ((node * step.capacity + quad) * plan.knot_quads + knot_quad);
}

fn load_block(at: u32) -> mat4x4f {
    return mat4x4f(scratch[at], scratch[at + 1u], scratch[at + 2u], scratch[at + 3u]);
}

fn store_block(at: u32, block: mat4x4f) {
    scratch[at] = block[0];
    scratch[at + 1u] = block[1];
    scratch[at + 2u] = block[2];
    scratch[at + 3u] = block[3];
}

// One block of a scratch matrix times a knots × knots matrix of parameters, summed over the first `depth` knot quads.
fn block_product(plan: Plan, left: u32, right: u32, quad: u32, knot_quad: u32, depth: u32) -> mat4x4f {
    var sum = mat4x4f();
    for (var l = 0u; l < depth; l++) {
        let at = right + 4u * (l * plan.knot_quads + knot_quad);
        let factor = mat4x4f(parameters[at], parameters[at + 1u], parameters[at + 2u], parameters[at + 3u]);
        sum += load_block(block_at(plan, left, 0u, quad, l)) * factor;
    }
    return sum;
}

fn is_collapsed() -> bool {
    return step.collapsed == 1u && step.slot + 1u == step.slots;
}

// In the backward pass, from a block of `gram`: k times its adjoint, but for the knots' weights.
// `spread` has already made that of a collapsed node's block.
fn weighted(block: mat4x4f, pull: vec4f) -> mat4x4f {
    if is_collapsed() {
        return block;
    }
    let one = vec4f(1.0);
    return by_row(block + mat4x4f(one, one, one, one), pull);
}

// An adjoint, where the clip lets it pass and the row exists.
fn through_clip(pull: vec4f, value: vec4f, quad: u32) -> vec4f {
    return select(vec4f(), pull, abs(value) < vec4f(1.0)) * present(quad);
}

fn partial_at(plan: Plan, chunk: u32) -> u32 {
    return plan.partials + chunk * plan.length;
}

// An unevaluated sum of two floats: about 48 bits.
struct Pair {
    high: vec4f,
    low: vec4f,
}

// The same value, hidden from a compiler that would reorder the arithmetic around it and lose the rounding error.
fn opaque(value: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(value) ^ vec4u(step.zero));
}

// a + b, rounded, and the exact error of that (Knuth).
fn two_sum(a: vec4f, b: vec4f) -> Pair {
    let sum = opaque(a + b);
    let from_b = opaque(sum - a);
    return Pair(sum, opaque(a - opaque(sum - from_b)) + opaque(b - from_b));
}

// The same sum with its low half small again, where `low` is not larger than `high` (Dekker).
fn normalised(high: vec4f, low: vec4f) -> Pair {
    let sum = opaque(high + opaque(low));
    return Pair(sum, opaque(opaque(low) - opaque(sum - high)));
}

fn pair_sum(a: Pair, b: Pair) -> Pair {
    let sum = two_sum(a.high, b.high);
    return normalised(sum.high, sum.low + (a.low + b.low));
}
