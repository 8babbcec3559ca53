name: ticket
description: A support ticket, from its opening to its end.
begin: open
end: closed
error: escalated
stateMachine:
  open:
    - {event: assign, end: working}
    - {after: 48h, end: escalated}
  working:
    - {event: note}
    - {event: solve, component: Set, name: record, solved: true, end: closed}
    - {event: release, end: open}
  escalated:
    - {event: assign, end: working}
