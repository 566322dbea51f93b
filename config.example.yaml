# This file runs as it is: it takes what it needs from environment variables.
# `turngate check` says what was understood. docs/configuration.md has every key.

model:
  provider: ${MODEL_PROVIDER:-openai}  # or anthropic; docs/models.md has the others
  name: ${MODEL_NAME:-}
  base_url: ${MODEL_BASE_URL:-default}  # the provider's own host, or a compatible server
  api_key: ${MODEL_API_KEY:-}
  # price: { input: 3, output: 15, cached: 0.3, cache_write: 3.75 }  # per million tokens
  # headers: { X-Title: turngate }  # added to each request

# transcription:  # for voice notes; the address and key are the model's unless written
#   name: whisper-1
#   price_per_minute: 0.006

# speech:  # a voice note follows the answer; the address and key are found in the same way
#   name: tts-1
#   voice: alloy
#   when: voice  # or always

# attachments:
#   save_to: /srv/inbox  # also keep people's files where a tool can reach them

# A platform whose token is empty is off. Only the allowed users get answers: write
# their numeric ids, with commas between. The log shows the id of anyone refused.
discord:
  token: ${DISCORD_BOT_TOKEN:-}
  api_url: ${DISCORD_API_URL:-https://discord.com}
  allow:
    users: ${DISCORD_ALLOWED_USERS:-}

telegram:
  token: ${TELEGRAM_BOT_TOKEN:-}
  api_url: ${TELEGRAM_API_URL:-https://api.telegram.org}
  allow:
    users: ${TELEGRAM_ALLOWED_USERS:-}
  # pairing: true  # a stranger gets a code, and `turngate pair CODE` lets them in

turn:
  timeout: 5m  # to answer, or to say why not
  max_rounds: 12

memory:  # each conversation's own, kept beyond /new
  notes: true  # the model keeps notes, which /memory shows
  search: true  # and can search what was said

schedules:  # reminders and jobs that people ask for in chat
  who: trusted  # those named in allow.users
# timezone: Europe/Berlin  # if it is not this machine's

# jobs:  # see docs/jobs.md, also for webhooks
#   digest:
#     cron: "0 9 * * 1-5"
#     to: telegram:123456789
#     prompt: Sum up my unread mail.

# skills: [skills]  # folders of NAME/SKILL.md, beside this file
# channel_history: { from: allowed, recent: 20 }  # the model may read the group
# commands: { model: trusted }  # who may use a command: everyone, trusted or admins
# spend: { turns_per_user_per_hour: 20 }

# agents:  # the first whose `where` matches takes a message; the rest of this file is the default
#   support:
#     where: { discord: { channels: [444] } }  # as in `allow`, but it admits nobody
#     system_prompt: You answer questions about Acme.
#     model: { name: small-model }
#     tools: ["remote__*"]
#     listen: all  # not only mentions
#     threads: true  # answer in a new thread
#     memory: off

# episode:  # for each conversation, until /new; see docs/limits.md
#   max_steps: 200  # tool calls, whoever makes them
#   max_tokens: 2000000

# tool_search: auto  # where tools are many, the model searches them; or on, off

# guard:  # once the model has read outside text, it needs approval to write; see docs/security.md
#   untrusted: ["remote__*"]  # anyone may have written their results
#   outbound: ["remote__fetch"]  # they only read, but can carry data out

# mcp_files: [~/.cursor/mcp.json]  # other programs' servers; see docs/moving-in.md

# mcp_servers:
#   time:
#     command: uvx
#     args: [mcp-server-time]
#     read_only: true  # its tools change nothing
#     defer: false  # always shown to the model, however many tools there are
#   files:
#     command: npx
#     args: [-y, "@modelcontextprotocol/server-filesystem", /srv/docs, /srv/notes]
#     sandbox:  # or `true`: only the system's folders and a home of its own
#       read: [/srv/docs]
#       write: [/srv/notes]
#       network: true  # or false, once npx or uvx has downloaded it
#   remote:
#     url: https://example.com/mcp
#     headers:
#       Authorization: Bearer ${REMOTE_TOKEN}
#     timeout: 90s  # for each call
#     approval: writes  # ask before any call that does more than read
#     approvers: asker  # or admins: an admin other than the asker
#     pin: true  # a changed or new tool waits for `turngate tools --accept`
#     identify: true  # each call tells it the session and the person
#     resources: true  # the model may list and read them
#     tools:  # by name or pattern
#       export_*: { timeout: 3m }
