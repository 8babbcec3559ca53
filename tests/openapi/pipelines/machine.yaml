name: machine
begin: open
end: closed
stateMachine:
  open: [{event: go}, {event: paid, end: closed}]
