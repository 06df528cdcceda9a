// Adds to one node's value, at a quad of rows (x), its score times the root of the variance that the knots leave open.
// Near the data only a share of that variance counts; far from the knots all of it does.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let quad = id.x;
    if quad >= quads() || step.node >= plan.nodes {
        return;
    }
    var known = Real();
    for (var k = 0u; k < plan.knot_quads; k++) {
        let features = load_block(block_at(plan, plan.features, 0u, quad, k), plan.knot_quads);
        known = add_columns(known, features, features);
    }
    let open = max(halves(rounded(minus(exactly(vec4f(1.0)), known))).high, vec4f());
    let score = parameters[plan.scores + step.node].x;
    let share = parameters[plan.scores + step.node].y;
    let at = plane(plan.values, step.node, quad);
    store(at, rounded(plus(load(at), exactly(score * sqrt(open * (share + (1.0 - share) * open))))));
}
