//! Sizes, as Kubernetes writes them.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];

/// A number of bytes. Empty if it is absent or is no size, as in a template.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quantity(Option<Bytes>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

/// An amount of any resource, in the unit that a processor's share needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thousandths(pub u64);

impl Quantity {
    pub fn get(self) -> Option<Bytes> {
        self.0
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(scaled(&Value::deserialize(deserializer)?, 0).map(Bytes)))
    }
}

impl<'de> Deserialize<'de> for Thousandths {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        let amount = scaled(&written, 3).map(Self);
        amount.ok_or_else(|| D::Error::custom(format_args!("{written} is not a quantity")))
    }
}

/// Times ten to the power of `places`. A part that is left is rounded up, as Kubernetes does.
fn scaled(written: &Value, places: i32) -> Option<u64> {
    let text = &match written {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    let end = text.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let place = |units: [&str; 6]| (1..).zip(units).find(|(_, it)| *it == unit).map(|it| it.0);
    let (twos, tens): (i32, i32) = match (unit, place(BINARY), place(DECIMAL)) {
        ("", ..) => (0, 0),
        ("m", ..) => (0, -3),
        (_, Some(place), _) => (10 * place, 0),
        (.., Some(place)) => (0, 3 * place),
        _ => (0, unit.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let digits = [whole, fraction].concat().parse::<u128>().ok()?.checked_mul(1 << twos)?;
    let tens = tens.checked_add(places)?.checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10_u128.checked_pow(tens.unsigned_abs())?;
    let whole = if tens < 0 { digits.div_ceil(scale) } else { digits.checked_mul(scale)? };
    whole.try_into().ok()
}

/// Exactly, in the unit that gives the shortest number.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = |base: u64, units| (1..7).map(move |power| base.pow(power)).zip(units);
        let all = sizes(1024, BINARY).chain(sizes(1000, DECIMAL));
        let exact = all.filter(|(size, _)| self.0 > 0 && self.0.is_multiple_of(*size));
        let (size, unit) = exact.max().unwrap_or((1, ""));
        write!(f, "{}{unit}", self.0 / size)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sizes_are_read_exactly_and_anything_else_is_absent() {
        for (written, read) in [
            (json!("16Mi"), "16Mi"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("20G"), "20G"),
            (json!("2E"), "2E"),
            (json!("2E3"), "2k"),
            (json!("107374182400m"), "107374183"),
            (json!(1_073_741_824), "1Gi"),
            (json!("0"), "0"),
            (json!("16Ei"), ""),
            (json!("1e2147483647"), ""),
            (json!("1.1e-2147483648"), ""),
            (json!("-1Gi"), ""),
            (json!("Gi"), ""),
            (json!("${SIZE}"), ""),
            (json!({}), ""),
        ] {
            let size = Quantity::deserialize(&written).unwrap().get();
            assert_eq!(size.map(|it| it.to_string()).unwrap_or_default(), read, "{written}");
        }
    }
}
