"""The manual's examples, run page by page in a folder of stand-ins for the files that they name."""

import re
import shlex
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path

import click
import cv2
import pytest
from click.testing import CliRunner

import labelled_sets as sets
import synthetic_people
from sparsecade import read_image
from sparsecade.cli import main
from sparsecade.model.loading import load_model
from sparsecade.recognition import write_people
from sparsecade_trainer.recipes.verifier import recipe

PROJECT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text("utf-8") for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]}
each_page = pytest.mark.parametrize("page", PAGES)

# An example that needs a camera, a server, an installed service or the data sets is parsed, but not run.
ELSEWHERE = re.compile(r"://|/dev/|/etc/|/var/|\bpi\b|--config|--preview|\bDATA|^sudo|^sparsecade \w+ \d|\(0\)")
EXAMPLE = re.compile(r"^ *```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^ *```$|(?P<indented>(?:^ {4}.*\n)+)", re.M)
# Any image, .mp4 or model file that a page names is provided too.
ALIASES = {"family": "people", "labelled-photos": "labelled", "positives": "crops", "negatives": "backgrounds"}


def examples(text):
    """Pairs of language and code: each Python block, and each line of a shell block."""
    for block in EXAMPLE.finditer(text):
        code = textwrap.dedent(block["fenced"] or block["indented"] or "")
        if block["language"] == "python":
            yield "python", code
        elif block["language"] in (None, "", "sh", "bash", "console"):
            for line in code.replace("\\\n", " ").splitlines():
                yield "sh", re.sub(r"^\$ |\S*/bin/|\s+#.*", "", line).strip()


def arguments(line):
    """What follows `sparsecade` on the line, up to a pipe or redirection; None for another command or a synopsis."""
    found = re.match(r"(?:sudo )?sparsecade ([^|>&]+)", line)
    return shlex.split(found[1]) if found and not re.search(r"\[--|\.\.\.", line) else None


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, portrait):
    folder = tmp_path_factory.mktemp("stand-ins")
    sets.write_scenes(folder / "labelled", 40)
    sets.write_scenes(folder, 40, "info")
    for seed in range(40):
        image, ((x, y, width, height), _) = sets.scene(seed)
        sets.save(folder / f"crops/{seed}.png", image[y : y + height, x : x + width])
        sets.save(folder / f"backgrounds/{seed}.png", sets.clutter(seed))
    sets.write(folder / "bg.txt", "".join(f"backgrounds/{seed}.png\n" for seed in range(40)))
    sets.save(folder / "photos/portrait.jpg", read_image(portrait, colour=False))
    people = {"Alice": 0, "Bob": 1}
    synthetic_people.write_folder(folder / "people", people)
    write_people(folder / "people.bin", synthetic_people.enrolled(people))
    for alias, name in ALIASES.items():
        (folder / alias).symlink_to(name)
    return folder


def provide(code, portrait):
    """Make the single files that an example reads, in the current folder."""
    for name in re.findall(r"(?<!--out )(?<![\w./-])[\w-][\w/-]*\.(?:jpg|png|mp4|json)\b", code):
        if (path := Path(name)).exists():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".json":
            path.write_bytes(load_model("face").encode())
        elif path.suffix == ".mp4":
            sets.write_video(path, [cv2.pyrDown(read_image(portrait, colour=False))] * 12)
        else:
            sets.save(path, read_image(portrait, colour=False))


@pytest.fixture
def short_training(monkeypatch):
    """The default recipe takes minutes at the effort that the examples ask for."""
    whole = recipe.VerifierRecipe
    monkeypatch.setattr(recipe, "VerifierRecipe", lambda request, *rest: whole(replace(request, effort=0.02), *rest))


@each_page
def test_the_examples_run(page, stand_ins, portrait, short_training, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work", symlinks=True))
    monkeypatch.setattr("signal.signal", lambda number, handler: None)  # `run` must not take this process's signals
    names = {}
    for language, code in examples(PAGES[page]):
        if language == "python":
            program = compile(code, page, "exec")
            if not ELSEWHERE.search(code):
                provide(code, portrait)
                exec(program, names)
        elif (words := arguments(code)) and ELSEWHERE.search(code):
            command = main.get_command(click.Context(main), words[0])
            command.make_parser(click.Context(command)).parse_args(words[1:])
        elif words:
            provide(code, portrait)
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == 0, f"{code}\n{result.output}"


@each_page
def test_the_scripts_and_make_targets_exist(page):
    lines = "\n".join(code for language, code in examples(PAGES[page]) if language == "sh")
    scripts = re.findall(r"\b(?:benchmarks|deploy|examples)/\w+\.\w+", lines)
    assert [script for script in scripts if not (PROJECT / script).exists()] == []
    targets = re.findall(r"^([\w./-]+):", (PROJECT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"^make ([a-z.][\w./-]*)", lines, re.M)) <= set(targets)


def anchors(page):
    """The link targets that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.+)", EXAMPLE.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_to_files_and_headings(page):
    folder = PROJECT if page == "README.md" else PROJECT / "docs"
    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", EXAMPLE.sub("", PAGES[page]))
    targets = [(folder / (file or page), anchor) for file, anchor in links]
    assert [file for file, _ in targets if not file.exists()] == []
    assert [f"{file.name}#{anchor}" for file, anchor in targets if anchor and anchor not in anchors(file)] == []


def test_examples_are_found_in_fenced_and_indented_blocks():
    text = (
        "```python\nif x:\n    y\n```\n```sh\n$ sparsecade info \\\nface # why\n```\n```toml\na\n```\n\n    make test\n"
    )
    assert list(examples(text)) == [("python", "if x:\n    y\n"), ("sh", "sparsecade info  face"), ("sh", "make test")]
    assert arguments("sparsecade detect 'a b.jpg' --json > found.jsonl") == ["detect", "a b.jpg", "--json"]
