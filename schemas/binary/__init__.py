"""Avro's binary encoding of the current version, straight from shapes and into them.

Encoding and decoding are the largest cost of a decision and of a replay, and most of an event is an agent and
rulings that were seen before. Unlike fastavro, these can reuse both. Tests hold them equal to fastavro.
"""
