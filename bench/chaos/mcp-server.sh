#!/bin/bash
# An MCP server on stdio, whose one tool leaves a mark in the folder $1.
# pawl starts one for every turn, and a server on the SDK would cost more than the rest of that turn.
field() { [[ $message =~ \"$1\":(\"[^\"]*\"|[0-9.]+) ]] && value=${BASH_REMATCH[1]}; }
answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }

while read -r message; do
  field id || continue # A notification.
  id=$value
  field method
  case $value in
    '"initialize"')
      field protocolVersion
      answer '{"protocolVersion":'"$value"',"capabilities":{"tools":{}},"serverInfo":{"name":"marks","version":"1"}}'
      ;;
    '"tools/list"') answer '{"tools":[{"name":"mark","inputSchema":{"type":"object"}}]}' ;;
    '"tools/call"')
      field seconds && sleep "$value"
      field call && call=${value//\"/}
      echo "$call" >> "$1/${call%%-*}.marks"
      answer '{"content":[{"type":"text","text":"Marked."}]}'
      ;;
    *) answer '{}' ;;
  esac
done
