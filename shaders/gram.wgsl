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
    var squares = mat4x4f();
    for (var j = 0u; j < plan.inputs; j++) {
        let z = parameters[plan.centres + j * plan.knot_quads + k];
        let gap = gaps(layer_input(plan, j, quad), z, parameters[plan.scales + node * plan.inputs + j]);
        squares += entrywise(gap, gap);
    }
    let deficits = mat4x4f(deficit(squares[0]), deficit(squares[1]), deficit(squares[2]), deficit(squares[3]));
    store_block(block_at(plan, plan.gram, node, quad, k), deficits);
}
