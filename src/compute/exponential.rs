//! The constants with which both devices evaluate the kernel as a power of two.

/// The derivative of 2^(−δ²) in δ is this times δ · 2^(−δ²).
pub const KERNEL_SLOPE: f64 = -2.0 * std::f64::consts::LN_2;

/// A Chebyshev fit of (2ˣ − 1)/x on [-½, ½], highest power first, good to 1e-8.
pub const SINGLE_POLYNOMIAL: [f32; 6] =
    [1.5453163e-4, 1.3390863e-3, 9.618083e-3, 5.550357e-2, 0.2402265, std::f32::consts::LN_2];
/// The fit of [`SINGLE_POLYNOMIAL`] to a higher degree, good to 2e-17.
pub const DOUBLE_POLYNOMIAL: [f64; 11] = [
    4.4549605981865186e-10,
    7.072585949269223e-9,
    1.0178062445845774e-7,
    1.321544258792169e-6,
    1.525273382983612e-5,
    1.540353044173605e-4,
    1.3333558146416936e-3,
    9.618129107606888e-3,
    5.55041086648216e-2,
    0.24022650695910097,
    std::f64::consts::LN_2,
];
