"""Recorded requests judged again: under a candidate policy, or under the policy of their time."""
