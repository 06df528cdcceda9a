// What float32 and float64 share.

fn grid_minus(a: Real, b: Real) -> Real { return a - b; }
fn add_square(sum: Real, gap: Real) -> Real { return mad(gap, gap, sum); }
fn only(a: Real, kept: vec4<bool>) -> Real { return select(zero(), a, kept); }

fn transposed(x: Block) -> Block {
    return Block(
        Real(x.a.x, x.b.x, x.c.x, x.d.x),
        Real(x.a.y, x.b.y, x.c.y, x.d.y),
        Real(x.a.z, x.b.z, x.c.z, x.d.z),
        Real(x.a.w, x.b.w, x.c.w, x.d.w),
    );
}
