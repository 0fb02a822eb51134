//! Reading quantities, which the API server hands back in whichever unit is shortest.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub fn value(Quantity(text): &Quantity) -> Option<f64> {
    let (number, unit) =
        text.split_at(text.find(|next: char| next.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = |letter| "kMGTPE".find(letter).map(|place| place as i32 + 1);
    let factor = match (unit, unit.strip_suffix('i')) {
        ("", _) => 1.0,
        ("m", _) => 0.001,
        ("Ki", _) => 1_024.0,
        (_, Some(letter)) => 1_024_f64.powi(power(letter)?),
        (letter, None) => 1_000_f64.powi(power(letter)?),
    };
    Some(number.parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_is_read() {
        let read = |text: &str| value(&Quantity(text.to_owned()));
        let texts = ["2", "1500m", "3k", "4Ki", "512Mi", "1.5Gi", "2G", "1Ti"];
        let values = [2.0, 1.5, 3e3, 4_096.0, 536_870_912.0, 1_610_612_736.0, 2e9, 1_099_511_627_776.0];
        assert_eq!(texts.map(read), values.map(Some));
        assert_eq!(["", "Mi", "1Xi"].map(read), [None; 3]);
    }
}
