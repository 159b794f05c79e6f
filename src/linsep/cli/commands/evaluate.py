from linsep.cli import console
from linsep.cli.flags import (
    DataPaths,
    Json,
    LaterLabel,
    Metric,
    ModelPath,
    Positive,
    Reading,
    Streaming,
)
from linsep.cli.values import find_class
from linsep.report.text import Section, counted


def evaluate(
    model_path: ModelPath,
    data: DataPaths,
    *,
    label: LaterLabel = None,
    metric: Metric = None,
    positive: Positive = None,
    as_json: Json = False,
    reading: Reading,
    streaming: Streaming,
) -> None:
    """Measure a model on labelled rows, beside always answering the commonest class."""
    from linsep.cli.saved import load_model
    from linsep.cli.scoring import evaluate_on
    from linsep.report import sections
    from linsep.report.record import Record

    model = load_model(model_path)
    chosen = find_class(positive, model.classes, "--positive")
    with console.working("Evaluating"):
        name, quality, fingerprint, weight = evaluate_on(
            model, data, reading, streaming, label, model.positive if chosen is None else chosen
        )
    seen = Record.of(model).fingerprint == fingerprint
    if as_json:
        console.print_json({"file": name, "training_rows": seen, **quality.figures()})
        return
    weighted = f", weighted by {weight}" if weight else ""
    title = f"Quality on {name} ({counted(quality.rows, 'row')}{weighted})"
    remarks = [sections.against_baseline(quality, metric or model.metric)]
    if seen:
        remarks.append(sections.SEEN)
    console.show(
        sections.quality_section({"Model": quality}, remarks, title),
        Section("By class", [sections.classes_table(quality)]),
        Section("Confusion matrix", [sections.confusion_table(quality)]),
    )
