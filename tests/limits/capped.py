"""Runs a test's body in a child process, under a cap on memory and processor time."""

import resource
from importlib import import_module
from pathlib import Path

MIB = 1 << 20
MEMORY = 768 * MIB
CPU_SECONDS = 90


def set_caps():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def run_body(file, name):
    getattr(import_module(f"{__package__}.{Path(file).stem}"), name).body()


def capped(body):
    def test(child):
        child.submit(run_body, body.__code__.co_filename, body.__name__).result()

    test.body = body
    return test
