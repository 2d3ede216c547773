rustc --edition 2021 --crate-type lib --crate-name slots --out-dir "$HIDDEN" slots.rs
rustc --edition 2021 --extern slots="$HIDDEN/libslots.rlib" -o "$HIDDEN/check" "$HIDDEN/check.rs"
"$HIDDEN/check"
