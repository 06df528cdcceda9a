// Sums over the rows. A workgroup sums one chunk, and adds the result to the partial sum in that chunk's bin. No
// dispatch has more chunks than there are bins, so each bin gets its chunks in order, however the rows are cut up.
// Partial sums are pairs of floats, so their rounding error does not grow with the rows.

// Some of a chain's sums: `bins` times `length` partial ones, and where their totals go.
struct Sums {
    partials: u32,
    bins: u32,
    length: u32,
    results: u32,
}

fn square_sums(layer: LayerConfig) -> Sums {
    return Sums(layer.square_partials, SQUARE_BINS, SQUARES, layer.results);
}

fn other_sums(layer: LayerConfig) -> Sums {
    return Sums(layer.partials, layer.bins, layer.length, layer.results + SQUARES);
}

// Adds a chunk's sum to its bin. `chunk` counts from the start of the slab.
fn add_partial(sums: Sums, chunk: u32, index: u32, value: Real) {
    let in_table = slab.table_quad / CHUNK_QUADS + chunk;
    let at = sums.partials + in_table % sums.bins * sums.length + index;
    var sum = halves(value);
    if in_table >= sums.bins {
        sum = pair_sum(total(at), sum);
    }
    set_total(at, sum);
}

var<workgroup> summands: array<Real, 256>;

// For a workgroup of 4 × 16 invocations: column y % 4 of the sum of the blocks of the 16 that have this one's x.
fn workgroup_sum(block: Block, local: vec3u) -> Real {
    let own = 4u * local.y + local.x;
    workgroupBarrier();
    summands[own] = block.a;
    summands[own + 64u] = block.b;
    summands[own + 128u] = block.c;
    summands[own + 192u] = block.d;
    workgroupBarrier();
    let quarter = four_summands(64u * (local.y % 4u) + 16u * (local.y / 4u) + local.x, 4u);
    workgroupBarrier();
    summands[own] = quarter;
    workgroupBarrier();
    return four_summands(own % 16u, 16u);
}

fn four_summands(at: u32, stride: u32) -> Real {
    return column_sum(Block(summands[at], summands[at + stride], summands[at + 2u * stride], summands[at + 3u * stride]));
}
