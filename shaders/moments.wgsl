// The backward pass's sums over the rows, for one chunk, four listed inputs and four knots (x) of one node (y).
// Neighbouring invocations read neighbouring knots of the same rows.
//
// With g the adjoint of the node's value, T = g k, and δ the scaled knot less the row, a node's partial sums hold
//   Σᵢ g (k − 1)   [knot quad], and
//   Σᵢ g           [knot quad], which add up to the adjoint of u;
//   Σᵢₖ uₖ T δ²    [input quad][knot quad], one lane an input, which gives the adjoint of log A;
//   Σᵢ T δ         [input][knot quad], past the first layer, which gives the adjoint of the centres.

// Along one input, with a knot to each lane.
struct Moments {
    input: Input,
    knots: Real,
    first: Real,
    second: Real,
}

// Places past the end of the list repeat its last input, and are never read.
fn begin(plan: Plan, node: u32, place: u32, knot_quad: u32) -> Moments {
    let input = listed_input(plan, node, min(place + 1u, max(listed_inputs(plan, node), 1u)) - 1u);
    return Moments(input, parameter(input.centres + knot_quad), Real(), Real());
}

fn add_rows(plan: Plan, sums: Moments, terms: Block, quad: u32) -> Moments {
    let gap = gaps(sums.knots, positions(plan, sums.input, quad), sums.input.scale);
    let moved = block_times(terms, gap);
    var first = sums.first;
    if plan.reads_rows == 0u {
        first = plus(first, column_sum(moved));
    }
    return Moments(sums.input, sums.knots, first, add_columns(sums.second, moved, gap));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let node = id.y;
    if node >= plan.nodes {
        return;
    }
    let listed_quads = max((listed_inputs(plan, node) + 3u) / 4u, 1u);
    let k = id.x % plan.knot_quads;
    let input_quad = id.x / plan.knot_quads % listed_quads;
    let chunk = id.x / (plan.knot_quads * listed_quads);
    if chunk >= chunks() {
        return;
    }
    var a = begin(plan, node, 4u * input_quad, k);
    var b = begin(plan, node, 4u * input_quad + 1u, k);
    var c = begin(plan, node, 4u * input_quad + 2u, k);
    var d = begin(plan, node, 4u * input_quad + 3u, k);
    var zeroth = Real();
    var pulls = Real();
    for (var quad = chunk * CHUNK_QUADS; quad < chunk_end(chunk); quad++) {
        let rows = transposed(load_block(block_at(plan, plan.gram, node, quad, k), plan.knot_quads));
        let pull = load(plane(plan.pulls, node, quad));
        let terms = weighted(rows, lanes(pull));
        zeroth = add_columns(zeroth, rows, lanes(pull));
        pulls = plus(pulls, pull);
        a = add_rows(plan, a, terms, quad);
        b = add_rows(plan, b, terms, quad);
        c = add_rows(plan, c, terms, quad);
        d = add_rows(plan, d, terms, quad);
    }

    let input_quads = (plan.inputs + 3u) / 4u;
    let planes = 2u + input_quads * select(5u, 1u, plan.reads_rows == 1u);
    let start = partial_at(plan, chunk) + plan.moments + node * planes * plan.knot_quads + k;
    if input_quad == 0u {
        store(start, zeroth);
        store(start + plan.knot_quads, column_sum(lanes(pulls)));
    }
    let weights = lanes(parameter(plan.weights + node * plan.knot_quads + k));
    let second = add_columns(Real(), transposed(Block(a.second, b.second, c.second, d.second)), weights);
    store(start + (2u + input_quad) * plan.knot_quads, second);
    if plan.reads_rows == 0u {
        let at = start + (2u + input_quads + 4u * input_quad) * plan.knot_quads;
        store_block(at, plan.knot_quads, Block(a.first, b.first, c.first, d.first));
    }
}
