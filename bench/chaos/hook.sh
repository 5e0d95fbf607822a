#!/bin/bash
# The hook before and after `write_file`. It leaves a mark in the folder $1, and blocks a file that says "forbidden".
read -r input
field() { [[ $input =~ \"$1\":\"([^\"]*)\" ]] && echo "${BASH_REMATCH[1]}"; }
call=$(field tool_use_id)
echo "$call:$(field hook_event_name)" >> "$1/${call%%-*}.marks"
[[ $input != *forbidden* ]] || { echo 'That file is forbidden.' >&2; exit 2; }
