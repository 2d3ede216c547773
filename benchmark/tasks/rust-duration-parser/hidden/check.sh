rustc --edition 2021 --crate-type lib --crate-name span --out-dir "$HIDDEN" span.rs
rustc --edition 2021 --extern span="$HIDDEN/libspan.rlib" -o "$HIDDEN/check" "$HIDDEN/check.rs"
"$HIDDEN/check"
