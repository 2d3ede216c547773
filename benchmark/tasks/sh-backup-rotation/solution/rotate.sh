#!/bin/sh
# usage: rotate.sh FOLDER KEEP
# Deletes all but the KEEP highest-numbered backups in FOLDER, and touches nothing else.
# A backup is named backup-N.tar, where N is all digits. A folder without any is fine.
# Exits with 2, deleting nothing, unless FOLDER is a folder and KEEP is a whole number above 0.

case ${2-} in '' | *[!0-9]*) exit 2 ;; esac
[ "$2" -gt 0 ] && [ -d "$1" ] && cd -- "$1" || exit 2
for file in backup-*.tar; do
    number=${file#backup-}
    number=${number%.tar}
    case $number in '' | *[!0-9]*) ;; *) echo "$number" ;; esac
done | sort -rn | awk -v keep="$2" 'NR > keep + 0' | while read -r number; do
    rm "backup-$number.tar"
done
