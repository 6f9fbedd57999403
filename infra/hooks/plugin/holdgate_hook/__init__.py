"""The program that a harness starts before each tool call.

It runs under `python -I -S`, apart from the rest of Holdgate, so it imports only the standard library and
its own modules. Starting is most of its cost: `typing`, `dataclasses`, `pathlib` and `http.client` stay out.
"""
