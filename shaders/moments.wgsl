// #import common block real sums kernel

// The backward pass's sums over the rows, for one chunk of one node (y). A workgroup (x) takes a span of SPAN knot quads,
// four at a time, and 16 invocations share each one's rows. Its task is the adjoint of u, or else four listed inputs.
// The host sets FIRST_LAYER.
//
// With g the adjoint of the node's value, T = g k, and δ the scaled knot less the row, a node's sums hold
//   Σᵢ g           [4], in 16 parts, and
//   Σᵢ g (k − 1)   [knot quad], which add up to the adjoint of u;
//   Σᵢₖ uₖ T δ²    [input quad][span][4], one lane an input, which gives the adjoint of log A;
//   Σᵢ T δ         [input][knot quad], past the first layer, which gives the adjoint of the centres.
// A collapsed node has no u, and `gram_adjoint` has put T in place of its deficits. Its plane of adjoints holds the
// residuals, whose squares are summed in place of g.

const SPAN = select(LATER_SPAN, FIRST_SPAN, FIRST_LAYER);
// The steps of its grid that the largest T of four rows has. With those of δ² or δ, four products add up exactly.
const TERM_STEPS = select(1024.0, 2048.0, FIRST_LAYER);

// The chunk's adjoints. Its positions along the four inputs are in `summands` until the sums need that.
var<workgroup> adjoints: array<Real, CHUNK_QUADS>;

// What a workgroup works on: so many `quads` of rows from `start` on, and the knot quads from `first` up to `end`.
struct Piece {
    node: u32,
    start: u32,
    quads: u32,
    first: u32,
    end: u32,
}

// The sums along one input, with a knot to each lane.
struct Moments {
    first: Real,
    second: Real,
}

// Where an invocation's first block of a knot quad lies, how far apart its others are, and where the piece's last one is.
fn blocks(layer: LayerConfig, piece: Piece, knot_quad: u32, local: vec3u) -> vec3u {
    let start = block_at(layer, layer.gram, piece.node, piece.start, knot_quad);
    return vec3u(start, 0u, start) + 4u * layer.knot_quads * vec3u(local.y, 16u, piece.quads - 1u);
}

// Four rows of the Gram matrix, each as a vector of four knots. Past the piece's end they repeat its last.
fn gram_rows(layer: LayerConfig, at: vec3u) -> Block {
    return transposed(load_block(min(at.x, at.z), layer.knot_quads));
}

// Σᵢ g (k − 1) over an invocation's rows, with a column for each of its knot quads.
fn zeroth_moments(layer: LayerConfig, piece: Piece, local: vec3u) -> Block {
    var sums = Block();
    for (var column = (piece.end - piece.first + 3u) / 4u; column > 0u; column--) {
        let k = min(piece.first + 4u * (column - 1u) + local.x, piece.end - 1u);
        var sum = zero();
        var at = blocks(layer, piece, k, local);
        for (var quads = 0u; quads < piece.quads; quads += 16u) {
            sum = add_columns(sum, gram_rows(layer, at), lanes(adjoints[quads + local.y]));
            at.x += at.y;
        }
        sums = Block(sum, sums.a, sums.b, sums.c);
    }
    return sums;
}

fn size(term: Real) -> vec4f {
    return abs(halves(term).high + halves(term).low);
}

fn on_common_grid(terms: Block) -> Block {
    let largest = max(max(size(terms.a), size(terms.b)), max(size(terms.c), size(terms.d)));
    let power = bitcast<vec4f>(bitcast<vec4u>(max(largest, vec4f(1e-30))) & vec4u(0x7f800000u));
    return block_on_grid(terms, power * (2.0 / TERM_STEPS));
}

fn add_row(sums: Moments, term: Real, gap: Real, grid: f32) -> Moments {
    var first = sums.first;
    if !FIRST_LAYER {
        first = grid_mad(gap, term, first);
    }
    return Moments(first, grid_mad(square(gap, grid), term, sums.second));
}

fn add_rows(sums: Moments, terms: Block, knots: Real, rows: Real, grid: f32) -> Moments {
    let x = lanes(rows);
    var part = Moments(part_of(sums.first), part_of(sums.second));
    part = add_row(add_row(part, terms.a, grid_minus(knots, x.a), grid), terms.b, grid_minus(knots, x.b), grid);
    part = add_row(add_row(part, terms.c, grid_minus(knots, x.c), grid), terms.d, grid_minus(knots, x.d), grid);
    return Moments(with_part(sums.first, part.first), with_part(sums.second, part.second));
}

// An invocation's share of the sums along four inputs: the first moments, with a column for each input, and the second
// moments, with a lane for each. Past the first layer it has a single knot quad.
struct Shares {
    first: Block,
    second: Real,
}

fn along_inputs(layer: LayerConfig, piece: Piece, inputs: array<Input, 4>, local: vec3u) -> Shares {
    let collapsed = is_collapsed();
    var shares = Shares();
    for (var first = piece.first; first < piece.end; first += 4u) {
        let k = min(first + local.x, piece.end - 1u);
        let knots$j = parameter(inputs[$j].centres + k);
        var sums$j = Moments();
        var at = blocks(layer, piece, k, local);
        for (var quads = 0u; quads < piece.quads; quads += 16u) {
            let quad = quads + local.y;
            var terms = gram_rows(layer, at);
            if collapsed {
                terms = block_only(terms, vec4<bool>(quad < piece.quads));
            } else {
                terms = times_kernel(lanes(adjoints[quad]), terms);
            }
            terms = on_common_grid(terms);
            at.x += at.y;
            sums$j = add_rows(sums$j, terms, knots$j, summands[$j][quad], inputs[$j].square_grid);
        }
        let weights = only(parameter(layer.weights + piece.node * layer.knot_quads + k), vec4<bool>(k == first + local.x));
        let by_knot = transposed(Block(sums0.second, sums1.second, sums2.second, sums3.second));
        shares.second = rounded(add_columns(shares.second, by_knot, lanes(weights)));
        if !FIRST_LAYER {
            return Shares(Block(sums0.first, sums1.first, sums2.first, sums3.first), shares.second);
        }
    }
    return shares;
}

@compute @workgroup_size(4, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let node = group.y / chunks();
    let chunk = group.y % chunks();
    if node >= layer.nodes || (layer.reads_rows == 1u) != FIRST_LAYER {
        return;
    }
    let spans = (layer.knot_quads + SPAN - 1u) / SPAN;
    let span = group.x % spans;
    let task = group.x / spans;
    let listed = max(listed_inputs(layer, node), 1u);
    if 4u * task >= listed + 4u || (task == 0u && is_collapsed()) {
        return;
    }
    let first_quad = chunk * CHUNK_QUADS;
    let piece = Piece(node, first_quad, chunk_end(chunk) - first_quad, SPAN * span, min(SPAN * span + SPAN, layer.knot_quads));
    let own = 4u * local.y + local.x;
    let own_quad = first_quad + min(own, piece.quads - 1u);
    adjoints[own] = only(load(plane(layer.adjoints, node, own_quad)), vec4<bool>(own < piece.quads));

    let input_quads = (layer.inputs + 3u) / 4u;
    let seconds = 4u + layer.knot_quads;
    let firsts = seconds + 4u * input_quads * spans;
    let start = layer.moments + node * (firsts + select(4u * input_quads * layer.knot_quads, 0u, FIRST_LAYER));
    // The invocation's summands; and where its column of their sum goes, if anywhere.
    var summed: Block;
    var first_moments = Block();
    var sums = other_sums(layer);
    var at = start + 4u + piece.first + own;
    var stores = piece.first + own < piece.end;
    if task == 0u {
        workgroupBarrier();
        summed = zeroth_moments(layer, piece, local);
    } else {
        // Places past the end of the list repeat its last input, and are never read.
        let input$j = listed_input(layer, node, min(4u * (task - 1u) + $ju, listed - 1u));
        summands[$j][own] = positions(layer, input$j, own_quad, FIRST_LAYER);
        workgroupBarrier();
        let shares = along_inputs(layer, piece, array(input0, input1, input2, input3), local);
        first_moments = shares.first;
        summed = Block(shares.second, adjoints[own], times(adjoints[own], adjoints[own]), zero());
        at = start + select(0u, seconds + 4u * (group.x - spans), local.y == 0u) + local.x;
        stores = local.y == 0u || (group.x == spans && local.y == select(1u, 2u, is_collapsed()));
        if local.y == 2u {
            sums = square_sums(layer);
            at = SQUARES / 2u + local.x;
        }
    }
    let sum = workgroup_sum(summed, local);
    if stores {
        add_partial(sums, chunk, at, sum);
    }
    if !FIRST_LAYER && task > 0u {
        let first = workgroup_sum(first_moments, local);
        let k = piece.first + local.x;
        if local.y < 4u && k < piece.end {
            add_partial(other_sums(layer), chunk, start + firsts + (4u * (task - 1u) + local.y) * layer.knot_quads + k, first);
        }
    }
}
