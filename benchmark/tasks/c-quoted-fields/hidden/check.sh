cc -std=c11 -I. -o "$HIDDEN/check" "$HIDDEN/check.c" fields.c
"$HIDDEN/check"
