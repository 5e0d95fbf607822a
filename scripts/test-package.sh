#!/usr/bin/env bash
# Installs pawl outside the checkout, from a tarball and from git, and runs its demo as a user would.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tarball=$(cd "$checkout" && npm pack --silent --pack-destination "$scratch")
for source in "$scratch/$tarball" "git+file://$checkout"; do
  project=$(mktemp -d -p "$scratch")
  echo '{ "private": true, "type": "module" }' >"$project/package.json"
  (cd "$project" && npm install --silent "$source" && npx --no pawl demo 2>demo.log | grep '^Fixed') ||
    { cat "$project/demo.log"; exit 1; }
done

# Every link of the README leads somewhere in the tarball.
tar -xzf "$scratch/$tarball" -C "$scratch"
grep -oE '\]\([^):#]+[)#]' "$scratch/package/README.md" | sed -E 's/^..|.$//g' | while read -r page; do
  [ -e "$scratch/package/$page" ] || { echo "The tarball lacks $page, which its README links to."; exit 1; }
done

# The published types compile without pawl's development dependencies, and with no declaration skipped.
cd "$project"
npm install --silent @types/node@20
cp "$checkout/test/client/consumer.mts" .
"$checkout/node_modules/.bin/tsc" --strict --module nodenext --target es2023 --types node consumer.mts
timeout 120 node consumer.mjs
