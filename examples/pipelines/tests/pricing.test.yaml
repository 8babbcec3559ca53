definition: ../pricing.yaml
cases:
  - name: a stranger far away pays in full
    input: {cents: 6000, region: NZ}
    expect:
      result: {cents: 6000, shipping: 1500}
      tasks: {loyalty: skipped, free: omitted}

  - name: discounts add up, in whole cents
    input: {cents: 9999, tier: gold, voucher: WELCOME, region: EU}
    expect:
      result: {cents: 8499, shipping: 0}

  - name: free shipping goes by the discounted price
    input: {cents: 5000, tier: platinum, region: UK}
    expect:
      result: {cents: 4500, shipping: 500}
