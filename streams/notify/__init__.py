"""Telling webhooks and Slack about approvals, as a reader of the events log."""
