# A state machine, with built-in components only.
#   weir start ticket --key T-1
#   weir send ticket/T-1 assign --data '{"agent": "night-shift"}'
#   weir send ticket/T-1 solve
name: ticket
description: A support ticket, which escalates when nobody takes it and closes when nobody objects.
result: [agent, priority]
begin: new
end: closed
stateMachine:
  new:
    - {event: assign, condition: "#agent != null", end: open}
    - {event: withdraw, end: closed}
    - {after: 4h, name: escalate, component: Set, priority: high, end: overdue}
  overdue:
    - {event: assign, condition: "#agent != null", end: open}
    - {event: withdraw, end: closed}
  open:
    - {event: comment}
    - {event: solve, end: solved}
  solved:
    - {event: reopen, end: open}
    - {event: confirm, end: closed}
    - {after: 7d, end: closed}
