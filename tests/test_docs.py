"""The examples and links in the README and docs/.

A page's `python` and `console` blocks run in order. A `text` block is what the one before printed.
"""

import re
import shlex
from pathlib import Path

import model_builders
import numpy as np
import pytest

import quant
from quant.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```(python|console|text)\n(.*?)^```$", page.read_text(), re.M | re.S)


def save_detector():
    boxes = quant.QTensor(np.zeros((1, 4, 9), np.int8), 2.5, -128)
    scores = quant.QTensor(np.zeros((1, 80, 9), np.int8), 1 / 256, -128)
    model = model_builders.onnx_join([boxes, scores], 1, boxes.qparams)
    Path("detector.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples(page, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if page.stem == "opencl":
        request.getfixturevalue("queue")
    if page.stem in ("audit", "README"):
        save_detector()
    if page.stem == "README":  # its checkpoint is the one that the command's page makes
        exec(examples(ROOT / "docs/command-line.md")[0][1], {})
    namespace, printed = {}, None
    for language, text in examples(page):
        if language == "python":
            exec(text, namespace)
            printed = capsys.readouterr().out
        elif language == "console":
            command, _, shown = text.removeprefix("$ quant ").partition("\n")
            main(shlex.split(command))
            assert capsys.readouterr() == (shown, "")
        else:
            assert printed == text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_every_export_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in quant.__all__ if not re.search(rf"`{name}\b", manual)] == []
