name: refund
description: Pays money back, and asks an operator when it cannot.
flow:
  - {node: debit, type: start, processor: Set, params: {result: OK}, next: {OK: credit, NO: refused, PENDING: null}}
  - {node: credit, processor: Set, params: {result: NO}, next: {OK: done, NO: restore}}
  - {node: restore, processor: Set, params: {result: NO}, next: {OK: refused, NO: needs_operator}}
  - {node: needs_operator, type: pause, next: restore}
  - {node: done, type: end}
  - {node: refused, type: end, fails: true}
