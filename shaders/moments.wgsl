// The backward pass's sums over the rows, for one chunk, four inputs and four knots (x) of one node (y).
//
// With g the adjoint of the node's value, T = g k, and δ the scaled differences, a node's part of the partial sums holds
//   Σᵢ g (k − 1)   [knot quad], and
//   Σᵢ g           [knot quad], which add up to the adjoint of u;
//   Σᵢₖ uₖ T δ²    [input quad][knot quad], one lane an input, which gives the adjoint of log A;
//   Σᵢ T δ         [input][knot quad], past the first layer, which gives the adjoint of the centres.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let node = id.y;
    let input_quads = (plan.inputs + 3u) / 4u;
    if node >= plan.nodes || id.x >= chunks() * input_quads * plan.knot_quads {
        return;
    }
    let k = id.x % plan.knot_quads;
    let input_quad = id.x / plan.knot_quads % input_quads;
    let chunk = id.x / (plan.knot_quads * input_quads);
    let count = min(4u, plan.inputs - 4u * input_quad);
    let ones = vec4f(1.0);

    var zeroth = vec4f();
    var common_part = vec4f();
    var first = mat4x4f();
    var second = mat4x4f();
    for (var quad = chunk * CHUNK_QUADS; quad < chunk_end(chunk); quad++) {
        let block = load_block(block_at(plan, plan.gram, node, quad, k));
        let pull = scratch[plane(plan.pulls, node, quad)];
        let terms = weighted(block, pull);
        zeroth += pull * block;
        common_part += pull;
        // A fixed count, which compilers unroll. Lanes past the last input repeat it and are never read.
        for (var lane = 0u; lane < 4u; lane++) {
            let j = 4u * input_quad + min(lane, count - 1u);
            let z = parameters[plan.centres + j * plan.knot_quads + k];
            let gap = gaps(layer_input(plan, j, quad), z, parameters[plan.scales + node * plan.inputs + j]);
            let term = entrywise(terms, gap);
            first[lane] += ones * term;
            second[lane] += ones * entrywise(term, gap);
        }
    }

    let planes = 2u + input_quads + select(plan.inputs, 0u, plan.reads_rows == 1u);
    let start = partial_at(plan, chunk) + plan.moments + node * planes * plan.knot_quads + k;
    if input_quad == 0u {
        scratch[start] = zeroth;
        scratch[start + plan.knot_quads] = vec4f(dot(common_part, ones));
    }
    scratch[start + (2u + input_quad) * plan.knot_quads] = parameters[plan.weights + node * plan.knot_quads + k] * second;
    if plan.reads_rows == 0u {
        for (var lane = 0u; lane < count; lane++) {
            scratch[start + (2u + input_quads + 4u * input_quad + lane) * plan.knot_quads] = first[lane];
        }
    }
}
