# The manifest of the Slack app that `rag-ingest connect slack` reads through. See docs/slack.md.
display_information:
  name: Search
  description: Makes the channels that it is invited to searchable. It only reads.
features:
  bot_user:
    display_name: search
oauth_config:
  scopes:
    bot:
      - channels:history
      - channels:read
      - files:read
      - groups:history
      - groups:read
      - users:read
      # Only so that people who sign in are recognised by their e-mail address.
      - users:read.email
settings:
  socket_mode_enabled: true
  token_rotation_enabled: false
  org_deploy_enabled: false
  event_subscriptions:
    bot_events:
      - app_uninstalled
      - channel_archive
      - channel_created
      - channel_deleted
      - channel_history_changed
      - channel_id_changed
      - channel_left
      - channel_rename
      - channel_unarchive
      - file_deleted
      - group_archive
      - group_deleted
      - group_history_changed
      - group_left
      - group_rename
      - group_unarchive
      - member_joined_channel
      - member_left_channel
      - message.channels
      - message.groups
      - team_join
      - tokens_revoked
      - user_change
