import sys
from typing import Annotated

from linsep.cli import console
from linsep.cli.flags import DataPath, Json, LaterLabel, ModelPath, Reading, output_flag
from linsep.cli.outputs import check_output, writing


def report(
    model_path: ModelPath,
    data: DataPath,
    *,
    output: Annotated[str | None, output_flag(help="Write the page here.")] = None,
    label: LaterLabel = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Write one self-contained HTML page that explains a model on labelled rows."""
    check_output(output, model_path, data)
    if output is None and sys.stdout.isatty() and not as_json:
        raise ValueError("Name a file for the page, such as -o report.html.")

    from linsep.cli.data import read_labelled
    from linsep.cli.dataset import Expected
    from linsep.cli.saved import load_model
    from linsep.cli.views import judge
    from linsep.report.page import Page

    model = load_model(model_path)
    with console.working("Writing the report"):
        labelled = read_labelled(data, reading, Expected.by(model), label)
        page = Page(model, labelled.name, labelled.rows, *judge(model, labelled))
        html = page.render(model_path).encode(errors="backslashreplace")
    if output or not as_json:
        with writing(output) as file:
            file.write(html)
    if as_json:
        console.print_json({**page.figures(), "output": output})
    elif output:
        console.note(f"Wrote {output}.")
