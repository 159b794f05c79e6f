from linsep.cli import console
from linsep.cli.flags import DataPath, Json, LaterLabel, Metric, ModelPath, Positive, Reading
from linsep.cli.values import find_class
from linsep.report.text import Section, counted


def evaluate(
    model_path: ModelPath,
    data: DataPath,
    *,
    label: LaterLabel = None,
    metric: Metric = None,
    positive: Positive = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Measure a model on labelled rows, beside always answering the commonest class."""
    from linsep.cli.data import read_labelled
    from linsep.cli.dataset import Expected
    from linsep.cli.saved import load_model
    from linsep.cli.views import judge
    from linsep.report import sections
    from linsep.report.record import Record

    model = load_model(model_path)
    chosen = find_class(positive, model.classes, "--positive")
    with console.working("Evaluating"):
        labelled = read_labelled(data, reading, Expected.by(model), label)
        scored = judge(model, labelled)[1]
    quality = scored.quality(model.positive if chosen is None else chosen)
    seen = Record.of(model).was_fitted_on(scored)
    if as_json:
        console.print_json({"file": labelled.name, "training_rows": seen, **quality.figures()})
        return
    weighted = f", weighted by {labelled.choices.weight}" if labelled.choices.weight else ""
    title = f"Quality on {labelled.name} ({counted(quality.rows, 'row')}{weighted})"
    remarks = [sections.against_baseline(quality, metric or model.metric)]
    console.show(
        sections.quality_section({"Model": quality}, remarks + [sections.SEEN] * seen, title),
        Section("By class", [sections.classes_table(quality)]),
        Section("Confusion matrix", [sections.confusion_table(quality)]),
    )
