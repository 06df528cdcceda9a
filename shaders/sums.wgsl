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

var<workgroup> summands: array<array<Real, 64>, 4>;

// For a workgroup of 4 × 16 invocations: column y % 4 of the sum of the blocks of the 16 that have this one's x.
fn workgroup_sum(block: Block, local: vec3u) -> Real {
    let own = 4u * local.y + local.x;
    workgroupBarrier();
    summands[0][own] = block.a;
    summands[1][own] = block.b;
    summands[2][own] = block.c;
    summands[3][own] = block.d;
    workgroupBarrier();
    let quarter = four_summands(local.y % 4u, 16u * (local.y / 4u) + local.x, 4u);
    workgroupBarrier();
    summands[0][own] = quarter;
    workgroupBarrier();
    return four_summands(0u, own % 16u, 16u);
}

fn four_summands(column: u32, at: u32, stride: u32) -> Real {
    let all = &summands[column];
    return column_sum(Block(all[at], all[at + stride], all[at + 2u * stride], all[at + 3u * stride]));
}
