"""Runs the examples of the README and the docs.

The `python` blocks of a page run in order in one namespace, in an empty folder with no network. One that
starts with `# some_name.py` is written to that file: a config is then checked, and a module is imported.
The `mmtrain` commands of `bash` blocks are parsed, and checked if they name a built-in config.
A block under a line `<!-- not run: why -->` is left out.
"""

import re
import shlex
import socket
import sys
import textwrap
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType

import pytest

from mmtrain import Config
from mmtrain.cli import build_parser
from mmtrain.config import check_config
from mmtrain.registry import REGISTRIES
from mmtrain.sweep.grid import parse_grid, plan

ROOT = Path(__file__).parents[1]
PAGES = [page.relative_to(ROOT).as_posix() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]]
FENCE = re.compile(r"^(?P<skip> *<!-- not run: .+ -->\n+)? *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$", re.M)

every_page = pytest.mark.parametrize("page", sorted(PAGES))


def blocks(page, *languages):
    """The first line's number and the code of each block that should run."""
    text = (ROOT / page).read_text("utf-8")
    return [
        (text.count("\n", 0, found.start("code")) + 1, textwrap.dedent(found["code"]))
        for found in FENCE.finditer(text)
        if found["language"] in languages and not found["skip"]
    ]


def commands(page):
    """The arguments of each `mmtrain` command."""
    for line, code in blocks(page, "bash", "sh", "console"):
        for text in code.replace("\\\n", " ").splitlines():
            if found := re.match(r"(\$ )?(\w+=\S+ )*(python -m )?mmtrain (.*?)( [|>&].*)?$", text):
                yield line, shlex.split(found[4], comments=True)


@contextmanager
def placed(page, line):
    try:
        yield
    except BaseException as error:
        error.add_note(f"In the block at {page}:{line}")
        raise


def assert_sound(cfg):
    """Examples name data that the reader has and we do not, so files are not looked for."""
    command = "train" if cfg.get("train_cfg") or cfg.get("optim_wrapper") else "test"
    assert "\n".join(map(str, check_config(cfg, command, files=False))) == ""


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """The globals of a page. What its examples import or register is forgotten afterwards."""

    def refuse(*args, **kwargs):
        raise OSError("The examples must run with no network.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "example", ModuleType("example"))
    # So that an example may use a name that one of our other tests has registered.
    for table in (registry.module_dict for registry in REGISTRIES.values()):
        for name in [name for name, part in table.items() if part.__module__.startswith("tests.")]:
            monkeypatch.delitem(table, name)
    yield vars(sys.modules["example"])
    own = {"example", *(path.stem for path in tmp_path.glob("*.py"))}
    for table in (registry.module_dict for registry in REGISTRIES.values()):
        for name in [name for name, part in table.items() if part.__module__ in own]:
            del table[name]
    for name in own - {"example"}:
        if str(getattr(sys.modules.get(name), "__file__", "")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_the_code_runs_and_the_configs_are_sound(page, namespace):
    for line, code in blocks(page, "python"):
        with placed(page, line):
            if not (named := re.match(r"# (\w+)\.py\b", code)):
                exec(compile("\n" * (line - 1) + code, ROOT / page, "exec"), namespace)
                continue
            Path(f"{named[1]}.py").write_text(code, "utf-8")
            invalidate_caches()
            if "register_module" in code:
                import_module(named[1])
            else:
                assert_sound(Config.fromfile(f"{named[1]}.py"))


@pytest.mark.parametrize("page", sorted(page for page in PAGES if any(commands(page))))
def test_the_commands_parse_and_their_overrides_fit_the_built_in_configs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    parser = build_parser()
    for line, arguments in commands(page):
        if {"--help", "--version"} & set(arguments):
            continue
        with placed(page, line):
            args = vars(parser.parse_args(arguments))
            names = [*args.get("configs", ()), *args.get("sources", ()), args.get("config") or ""]
            names = [name for name in names if name.startswith(("configs/", "mmtrain::"))]
            for name in (name for name in names if not re.search(r"[*{]", name)):
                for setting in plan([name], parse_grid(args.get("grid", ())), args.get("cfg_options", ())):
                    assert_sound(Config.fromfile(name, setting.runs[0].overrides))


@every_page
def test_the_links_and_pictures_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", (ROOT / page).read_text("utf-8")))
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}".rstrip("#"))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_a_block_is_found_unless_it_says_why_not(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("- item\n  ```python\n  a = 1\n  ```\n<!-- not run: needs a GPU -->\n```python\nb\n```\n")
    assert blocks(page, "python") == [(3, "a = 1\n")]
