//! The text whose checksum stands for the settings in a checkpoint of format 1. It must never change.

use std::fmt::{Display, LowerExp};

use serde::Serialize;

use crate::{DeepCat, Training};

pub(super) fn list(values: &[usize]) -> String {
    format!("[{}]", values.iter().map(usize::to_string).collect::<Vec<_>>().join(", "))
}

fn optional(value: Option<usize>) -> String {
    value.map_or_else(|| "None".into(), |value| format!("Some({value})"))
}

fn float<T: Copy + Display + LowerExp + Into<f64>>(value: T) -> String {
    match value.to_string() {
        plain if plain.starts_with("0.0000") => format!("{value:e}"),
        plain if value.into().fract() == 0.0 => plain + ".0",
        plain => plain,
    }
}

/// `OneCycle` for what is saved as `one_cycle`.
fn variant(value: impl Serialize) -> String {
    let saved = serde_json::to_value(value).unwrap_or_default();
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    saved.as_str().into_iter().flat_map(|name| name.split('_')).map(capitalised).collect()
}

fn record(name: &str, fields: &[(&str, &dyn Display)]) -> String {
    let fields: Vec<String> = fields.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    format!("{name} {{ {} }}", fields.join(", "))
}

pub(super) fn spelled(settings: &DeepCat) -> String {
    let Training { epochs, batch_size, optimizer, rate, schedule, weight_decay, patience } = settings.training;
    let training = record(
        "Training",
        &[
            ("epochs", &epochs),
            ("batch_size", &batch_size),
            ("optimizer", &variant(optimizer)),
            ("rate", &float(rate)),
            ("schedule", &variant(schedule)),
            ("weight_decay", &float(weight_decay)),
            ("patience", &optional(patience)),
        ],
    );
    record(
        "DeepCat",
        &[
            ("kernels", &settings.kernels),
            ("kernel_width", &settings.kernel_width),
            ("kernel_gain", &float(settings.kernel_gain)),
            ("tapered", &settings.tapered),
            ("sparsity", &float(settings.sparsity)),
            ("pool", &optional(settings.pool)),
            ("padded", &settings.padded),
            ("centred", &settings.centred),
            ("strands", &variant(settings.strands)),
            ("seed_lengths", &list(&settings.seed_lengths)),
            ("frozen", &settings.frozen),
            ("layers", &settings.layers),
            ("heads", &settings.heads),
            ("token_width", &optional(settings.token_width)),
            ("feed_forward", &settings.feed_forward),
            ("token_dropout", &float(settings.token_dropout)),
            ("lstm", &settings.lstm),
            ("direct", &settings.direct),
            ("dropout", &float(settings.dropout)),
            ("hidden", &settings.hidden),
            ("hidden_dropout", &float(settings.hidden_dropout)),
            ("head", &variant(settings.head)),
            ("towers", &settings.towers),
            ("tower_width", &settings.tower_width),
            ("experts", &settings.experts),
            ("expert_width", &settings.expert_width),
            ("prior_bias", &settings.prior_bias),
            ("groups", &settings.groups),
            ("ensemble", &settings.ensemble),
            ("kmer_path", &settings.kmer_path),
            ("training", &training),
        ],
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn floats_keep_their_spelling() {
        assert_eq!(
            [0.0, 3.0, 0.004, 1e-4, 2.5e-5, 1e-8].map(super::float),
            ["0.0", "3.0", "0.004", "0.0001", "2.5e-5", "1e-8"]
        );
        assert_eq!(super::float(0.2_f32), "0.2");
    }
}
