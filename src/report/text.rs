//! The labels of an axis.

/// A number with the digits that tell it from its neighbours on an axis of this length.
pub fn tick(value: f64, length: f64) -> String {
    let step = (length / 20.0).log10().floor();
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    if value.abs() < length * 1e-6 {
        "0".to_owned()
    } else if (1e-4..1e6).contains(&value.abs()) {
        trimmed(&format!("{value:.*}", (-step).clamp(0.0, 17.0) as usize))
    } else {
        let text = format!("{value:.*e}", (value.abs().log10().floor() - step).clamp(0.0, 15.0) as usize);
        text.split_once('e').map_or(text.clone(), |(digits, power)| format!("{}e{power}", trimmed(digits)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_keep_the_digits_that_differ_and_no_more() {
        let ticks = [
            (0.30000000000000004, 1.0),
            (500.25, 1.0),
            (1e-17, 2.0),
            (-200.0, 900.0),
            (1.7000002e9, 1e3),
            (2e-9, 1e-8),
        ];
        assert_eq!(
            ticks.map(|(value, length)| tick(value, length)),
            ["0.3", "500.25", "0", "-200", "1.7000002e9", "2e-9"]
        );
    }
}
