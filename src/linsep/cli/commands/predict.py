from typing import Annotated

from typer import Option

from linsep.cli import console
from linsep.cli.failures import about
from linsep.cli.flags import DataPath, ModelPath, Reading
from linsep.cli.outputs import check_output, writing
from linsep.report.text import counted


def predict(
    model_path: ModelPath,
    data: DataPath,
    *,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Write the CSV here.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy it from DATA. Repeat for more.")
    ] = None,
    scores: Annotated[bool, Option("--scores", help="Add the scores.")] = False,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    explain: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Add the N columns that weigh most in each row."),
    ] = None,
    reject: Annotated[
        float | None,
        Option(min=0, metavar="DISTANCE", help="Give no class to a row this near the boundary."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print a summary as JSON, with the rows if there is no -o.")
    ] = False,
    reading: Reading,
) -> None:
    """Write a prediction for each row, in order, as CSV."""
    check_output(output, model_path, data)

    from linsep.cli.data import read_unlabelled
    from linsep.cli.dataset import Expected
    from linsep.cli.saved import load_model
    from linsep.report.predictions import Extras, prediction_table
    from linsep.report.spreadsheet import write_csv

    model, extras = load_model(model_path), Extras(scores, proba, explain, reject)
    with about(model_path):
        extras.check_offered_by(model)
    with console.working("Predicting"):
        X, kept = read_unlabelled(data, reading, Expected.by(model), keep or [])
        table = prediction_table(model, X, kept, extras)
    if output or not as_json:
        with writing(output) as file:
            write_csv(table, file)
    rejected = table["prediction"].null_count()
    if as_json:
        counts = dict(table["prediction"].drop_nulls().value_counts().sort("prediction").rows())
        summary = {"rows": table.height, "counts": counts, "rejected": rejected, "output": output}
        console.print_json(summary | ({} if output else {"predictions": table.to_dicts()}))
    elif output:
        left_empty = f"; {rejected:,} too near the boundary to classify" * (reject is not None)
        console.note(f"Wrote {counted(table.height, 'row')} to {output}{left_empty}.")
