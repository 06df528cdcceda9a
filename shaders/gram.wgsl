// One block (x) of a node's (y) multibandwidth Gram matrix between the slab's rows and the knots.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let node = id.y;
    if node >= plan.nodes || id.x >= quads() * plan.knot_quads {
        return;
    }
    let quad = id.x / plan.knot_quads;
    let k = id.x % plan.knot_quads;
    var squares = Block();
    let inputs = listed_inputs(plan, node);
    for (var j = 0u; j < inputs; j++) {
        let input = listed_input(plan, node, j);
        squares = add_squares(squares, gaps(positions(plan, input, quad), parameter(input.centres + k)));
    }
    let entries = block_on_grid(deficits(squares), parameters[plan.offsets + node].w);
    store_block(block_at(plan, plan.gram, node, quad, k), plan.knot_quads, entries);
}
