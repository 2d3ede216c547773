python3 "$HIDDEN/check.py"
