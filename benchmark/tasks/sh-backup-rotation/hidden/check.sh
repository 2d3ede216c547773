script=$PWD/rotate.sh
cd "$HIDDEN"
mkdir 'old backups' empty
touch backup-1.tar backup-2.tar backup-3.tar
for name in 2.tar 08.tar 9.tar 10.tar 11.tar 1.tar.sha '1 copy.tar' notes.tar .tar; do
    touch "old backups/backup-$name"
done

left() { LC_ALL=C ls 'old backups' | sed 's/backup-//' | tr '\n' '|'; }
expect() { [ "$1" = "$2" ] || { echo "expected $2, found $1"; exit 1; }; }
status() { sh "$script" "$@" >/dev/null 2>&1 && echo 0 || echo $?; }

before=$(left)
for keep in 0 -1 two ''; do
    expect "$(status 'old backups' "$keep")" 2
done
expect "$(status missing 1) $(status '' 1) $(status empty 1) $(status 'old backups' 5)" '2 2 0 0'
expect "$(left)" "$before"
expect "$(echo backup-*)" 'backup-1.tar backup-2.tar backup-3.tar'
expect "$(status 'old backups' 3)" 0
expect "$(left)" '.tar|1 copy.tar|1.tar.sha|10.tar|11.tar|9.tar|notes.tar|'
