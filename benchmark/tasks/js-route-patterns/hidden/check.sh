node "$HIDDEN/check.cjs"
