#!/bin/sh
# Posts deepcode's notification to the Slack webhook in SLACK_WEBHOOK_URL. Needs jq and curl.
# jq takes the texts from the environment, so the shell never sees them. Slack shows the three
# escapes as & < >, and without them a reply could mention a whole channel or disguise a link.
set -eu
: "${SLACK_WEBHOOK_URL:?set it under env in settings.json}"

jq -n '
  ["\(env.TITLE // "deepcode"): \(env.STATUS) after \(env.DURATION) s", env.FAIL_REASON, env.BODY]
  | map(values) | join("\n")
  | gsub("&"; "&amp;") | gsub("<"; "&lt;") | gsub(">"; "&gt;")
  | {text: ., mrkdwn: false, unfurl_links: false, unfurl_media: false}
' | curl -fsS --max-time 30 -H 'Content-Type: application/json' --data-binary @- --url "$SLACK_WEBHOOK_URL"
