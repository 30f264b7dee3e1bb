# The built-in mapping `work`. Where an event names no status, its type may say one.

- &task
  types: [task.updated]
  doc_type: task
  id: payload.task_id
  title: payload.title
  text: payload.description
  tags: payload.labels
  metadata: &task_metadata
    status: payload.status
    priority: payload.priority
    due: payload.due
    assignees: payload.assignees
  partial: true
- <<: *task
  types: [task.created]
  metadata:
    <<: *task_metadata
    status: not_null(payload.status, 'open')
- <<: *task
  types: [task.completed]
  metadata:
    <<: *task_metadata
    status: not_null(payload.status, 'completed')
- types: [task.deleted]
  doc_type: task
  id: payload.task_id
  delete: true

- &followup
  types: [followup.status_changed]
  doc_type: followup
  id: payload.followup_id
  title: payload.title
  text: payload.description
  reply_to: payload.src_message_id
  metadata: &followup_metadata
    status: payload.status
    due: payload.due
    owner_user_id: payload.owner_user_id
  partial: true
- <<: *followup
  types: [followup.created]
  metadata:
    <<: *followup_metadata
    status: not_null(payload.status, 'open')

- types: [meeting.created, meeting.summary.upserted]
  doc_type: meeting
  id: payload.meeting_id
  title: payload.title
  text: payload.summary_text
  tags: payload.tags
  metadata:
    start_at: payload.start_at
    participant_ids: payload.participant_ids
  partial: true

- &proposal
  types: [governance.proposal.created]
  doc_type: proposal
  id: payload.proposal_id
  title: payload.title
  text: payload.body
  metadata:
    status: not_null(payload.status, 'open')
  partial: true
- <<: *proposal
  types: [governance.proposal.closed]
  metadata:
    status: not_null(payload.status, 'closed')
