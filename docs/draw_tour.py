"""Run the code of tour.md, and save each block's `figure` as the picture that follows it."""

import doctest
import re
from pathlib import Path

import matplotlib

DOCS = Path(__file__).parent
BLOCK_AND_PICTURE = re.compile(r"```python\n(.*?)```\s*!\[.*?\]\((.*?)\)", re.DOTALL)
INCHES_PER_PANEL = 5.4, 3.0


def save(figure, path):
    width, height = INCHES_PER_PANEL
    figure.set_size_inches(width * len(figure.axes), height)
    figure.set_layout_engine("constrained")
    for ax in figure.axes:  # In so small a picture, a legend inside would hide the rows.
        ax.get_legend().set_loc("upper left")
        ax.get_legend().set_bbox_to_anchor((1, 1))
    figure.savefig(path, dpi=85, bbox_inches="tight", metadata={"Software": None})


def main():
    matplotlib.use("agg")
    names = {}
    for block, picture in BLOCK_AND_PICTURE.findall((DOCS / "tour.md").read_text("utf-8")):
        for example in doctest.DocTestParser().get_examples(block):
            exec(example.source, names)
        save(names["figure"], DOCS / picture)


if __name__ == "__main__":
    main()
