// #import common block real sums

// Ends a phase: adds up the bins for 16 vectors (x) of a chain's other sums (y = 0), or of its squares (y = 1).
// Its slab is all the rows, and its arithmetic is always that of pairs.

@compute @workgroup_size(4, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    var sums = other_sums(layer);
    if group.y == 1u {
        sums = square_sums(layer);
    }
    if 16u * group.x >= sums.length {
        return;
    }
    let first = 16u * group.x + local.x;
    let places = min(first + vec4u(0u, 4u, 8u, 12u), vec4u(sums.length - 1u));
    var sum = Block();
    for (var bin = local.y; bin < min(sums.bins, chunks()); bin += 16u) {
        let at = sums.partials + bin * sums.length + places;
        sum = Block(
            pair_sum(sum.a, total(at.x)),
            pair_sum(sum.b, total(at.y)),
            pair_sum(sum.c, total(at.z)),
            pair_sum(sum.d, total(at.w)),
        );
    }
    let result = workgroup_sum(sum, local);
    let place = first + 4u * local.y;
    if local.y < 4u && place < sums.length {
        set_total(sums.results + place, result);
    }
}
