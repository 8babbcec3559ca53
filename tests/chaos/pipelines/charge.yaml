name: charge
description: Has timeouts that are shorter than many faults, and refunds a charge that timed out.
pipeline:
  - task: card
    name: Step
    timeout: 2s
    params: {order: "${ order }", saw: ["${ input.mark }"], takes: 0.4}
    compensate:
      name: Step
      params: {order: "${ order }", saw: ["${ input.mark }"]}
  - task: voucher
    name: Hook
    timeout: 2s
    params: {order: "${ order }", saw: ["${ input.mark }"], takes: 0.4}
    compensate:
      name: Hook
      params: {order: "${ order }", saw: ["${ input.mark }"]}
