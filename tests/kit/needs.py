"""What a test needs from outside Python. Its absence skips the test on a user's machine, and fails it in CI."""

import os

import pytest

from tests.kit.processes import program


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def needs_program(name):
    need(program(name), name)
    return program(name)
