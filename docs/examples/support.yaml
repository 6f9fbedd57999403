# A support agent: only listed tools run freely, refunds ask by size, and card numbers are masked.
inspectors:
  - name: support
    default: escalate
    rules:
      - tool: "search_*"
        verdict: allow
      - id: small-refund
        tool: refund
        arg_gt: {order.total: 0}
        arg_lte: {order.total: 49.99}
        verdict: allow
      - id: large-refund
        tool: refund
        arg_gte: {order.total: 5000}
        verdict: escalate
        approvals: 2
        timeout: 30m
        summary: large refunds need two people
      - id: internal-mail
        tool: send_email
        when: args.to.matches('^[a-z.]+@example[.]com$')
        verdict: allow
      - id: mask-cards
        tool: save_note
        verdict: redact
        redact: [card.number]
  - name: trial
    mode: shadow
    rules:
      - tool: refund
        tiers: [background]
        verdict: reject
tests:
  - {tool: refund, arguments: {order: {total: 20}}, verdict: allow}
  - {tool: refund, arguments: {order: {total: "5,000"}}, verdict: escalate}
  - {tool: send_email, arguments: {to: ann@example.com}, verdict: allow}
  - {tool: send_email, arguments: {to: ann@example.org}, verdict: escalate}
  - {tool: save_note, verdict: redact}
