// #import common block real sums kernel

// The backward pass's sums over the rows, for one chunk of one node (y). A workgroup (x) takes four pieces, each of four
// listed inputs and four knots, and 16 invocations share a piece's rows. The host sets FIRST_LAYER.
//
// With g the adjoint of the node's value, T = g k, and δ the scaled knot less the row, a node's sums hold
//   Σᵢ g (k − 1)   [knot quad], and
//   Σᵢ g           [knot quad], which add up to the adjoint of u;
//   Σᵢₖ uₖ T δ²    [input quad][knot quad], one lane an input, which gives the adjoint of log A;
//   Σᵢ T δ         [input][knot quad], past the first layer, which gives the adjoint of the centres.

// The sums along one input, with a knot to each lane.
struct Moments {
    first: Real,
    second: Real,
}

fn add_row(sums: Moments, term: Real, gap: Real) -> Moments {
    let moved = times_gap(term, gap);
    var first = sums.first;
    if !FIRST_LAYER {
        first = plus(first, moved);
    }
    return Moments(first, mad_gap(moved, gap, sums.second));
}

fn add_rows(layer: LayerConfig, sums: Moments, input: Input, terms: Block, quad: u32, knot_quad: u32) -> Moments {
    let x = lanes(positions(layer, input, quad));
    let z = parameter(input.centres + knot_quad);
    let two = add_row(add_row(sums, terms.a, grid_minus(z, x.a)), terms.b, grid_minus(z, x.b));
    return add_row(add_row(two, terms.c, grid_minus(z, x.c)), terms.d, grid_minus(z, x.d));
}

@compute @workgroup_size(4, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let node = group.y / chunks();
    let chunk = group.y % chunks();
    if node >= layer.nodes || (layer.reads_rows == 1u) != FIRST_LAYER {
        return;
    }
    let listed = max(listed_inputs(layer, node), 1u);
    let pieces = (listed + 3u) / 4u * layer.knot_quads;
    if 4u * group.x >= pieces {
        return;
    }
    let piece = min(4u * group.x + local.x, pieces - 1u);
    let k = piece % layer.knot_quads;
    let input_quad = piece / layer.knot_quads;
    // Places past the end of the list repeat its last input, and are never read.
    let places = min(4u * input_quad + vec4u(0u, 1u, 2u, 3u), vec4u(listed - 1u));
    let inputs = array(
        listed_input(layer, node, places.x),
        listed_input(layer, node, places.y),
        listed_input(layer, node, places.z),
        listed_input(layer, node, places.w),
    );
    var a = Moments();
    var b = Moments();
    var c = Moments();
    var d = Moments();
    var zeroth = zero();
    var adjoints = zero();
    for (var quad = chunk * CHUNK_QUADS + local.y; quad < chunk_end(chunk); quad += 16u) {
        let rows = transposed(load_block(block_at(layer, layer.gram, node, quad, k), layer.knot_quads));
        let adjoint = load(plane(layer.adjoints, node, quad));
        zeroth = add_columns(zeroth, rows, lanes(adjoint));
        adjoints = plus(adjoints, adjoint);
        let terms = weighted(rows, lanes(adjoint));
        a = add_rows(layer, a, inputs[0], terms, quad, k);
        b = add_rows(layer, b, inputs[1], terms, quad, k);
        c = add_rows(layer, c, inputs[2], terms, quad, k);
        d = add_rows(layer, d, inputs[3], terms, quad, k);
    }

    let input_quads = (layer.inputs + 3u) / 4u;
    let start = layer.moments + node * (2u + input_quads * select(5u, 1u, FIRST_LAYER)) * layer.knot_quads + k;
    let stores = local.y < 4u && piece == 4u * group.x + local.x;
    let weights = lanes(parameter(layer.weights + node * layer.knot_quads + k));
    let second = add_columns(zero(), transposed(Block(a.second, b.second, c.second, d.second)), weights);
    let sum = workgroup_sum(Block(zeroth, column_sum(lanes(adjoints)), second, zero()), local);
    if stores && (local.y == 2u || (local.y < 2u && input_quad == 0u)) {
        add_partial(other_sums(layer), chunk, start + (local.y + input_quad) * layer.knot_quads, sum);
    }
    if !FIRST_LAYER {
        let first = workgroup_sum(Block(a.first, b.first, c.first, d.first), local);
        if stores {
            let at = start + (2u + input_quads + 4u * input_quad + local.y) * layer.knot_quads;
            add_partial(other_sums(layer), chunk, at, first);
        }
    }
}
