"""The manual's pages and their examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def shell_example(page, holding):
    (script,) = [script for script in examples(page, "sh") if holding in script]
    return script.replace("deployments/", f"{ROOT}/deployments/")
