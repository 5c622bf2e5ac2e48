import shlex
from pathlib import Path

import pytest

from quant.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a line or a list of words in an empty folder, and returns its status and output."""
    pytest.importorskip("safetensors")
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(shlex.split(line) if isinstance(line, str) else line)
        except SystemExit as stop:
            status = stop.code
        output = capsys.readouterr()
        return status, output.out + output.err

    return run


@pytest.fixture
def refusal(command):
    """Runs a command that must fail in one line and change nothing, and returns that line."""

    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}

    def run(line):
        before = snapshot()
        status, text = command(line)
        assert status == 2 and text.removesuffix("\n").isprintable(), text
        assert snapshot() == before
        return text

    return run
