const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Milliseconds as, say, `1h 30m`.
pub fn format(mut millis: u64) -> String {
    let mut parts = Vec::new();
    for (name, size) in UNITS {
        if millis >= size {
            parts.push(format!("{}{name}", millis / size));
            millis %= size;
        }
    }
    if parts.is_empty() { "0s".into() } else { parts.join(" ") }
}
