// Adds the slab's chunks, in order, to one vector (x) of a chain's totals. The totals are pairs of floats, so the
// rounding error does not grow with the number of rows, and neither does what the host reads back.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    if id.x >= plan.length {
        return;
    }
    let at = 2u * (plan.totals + id.x);
    var total = Pair(totals[at], totals[at + 1u]);
    for (var chunk = 0u; chunk < chunks(); chunk++) {
        total = pair_sum(total, stored(partial_at(plan, chunk) + id.x));
    }
    totals[at] = total.high;
    totals[at + 1u] = total.low;
}
