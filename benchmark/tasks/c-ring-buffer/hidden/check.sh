cc -std=c11 -I. -o "$HIDDEN/check" "$HIDDEN/check.c" ring.c
"$HIDDEN/check"
