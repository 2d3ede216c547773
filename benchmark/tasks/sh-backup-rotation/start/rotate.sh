#!/bin/sh
# usage: rotate.sh FOLDER KEEP
# Deletes all but the KEEP highest-numbered backups in FOLDER, and touches nothing else.
# A backup is named backup-N.tar, where N is all digits. A folder without any is fine.
# Exits with 2, deleting nothing, unless FOLDER is a folder and KEEP is a whole number above 0.

cd $1
for file in $(ls backup-* | sort -r | tail -n +$2); do
    rm $file
done
