"""What a certificate or a verdict claims, and what it does not, in plain words."""

from linsep.certificates.certificate import Certificate
from linsep.report.text import Section, Table

NOT_ACCURACY = "A certificate is about the optimiser. It says nothing of accuracy on new rows."
_SHORTFALLS = {
    "budget": "it ran out of steps or time. Raise that limit.",
    "precision": "doubles cannot hold a good enough model. Centre the columns with --scale.",
}
MEANINGS = {
    "separable": "A plane has every row strictly on its own class's side.",
    "inseparable": "No plane splits the classes.",
    "overlapping": "No plane splits the classes, not even with some rows lying on it. "
    "So logistic regression without a penalty has a finite optimum.",
    "weakly_separable": "No plane splits the classes strictly, but one has no row on its wrong "
    "side. So logistic regression without a penalty has no finite optimum.",
    "undecided": "The time ran out before there was a proof either way. Raise --time-limit.",
}


def certificate_section(certificate: Certificate | None) -> Section:
    if certificate is None:
        return Section("Certificate", ["This method gives no certificate."])
    if certificate.certified:
        verdict = f"Certified: the objective is within {certificate.gap:.1e} of the optimum."
    else:
        verdict = f"Not certified ({certificate.status}): {_SHORTFALLS[certificate.status]}"
    return Section("Certificate", [verdict, bounds_table(certificate), NOT_ACCURACY])


def bounds_table(certificate: Certificate) -> Table:
    n_parts = len(certificate.parts)
    total, worst = (f" (sum of {n_parts})", " (worst)") if n_parts > 1 else ("", "")
    return Table(
        ["Figure", "Value"],
        [
            [f"Objective{total}", f"{certificate.objective:.10g}"],
            [f"Lower bound{total}", f"{certificate.lower_bound:.10g}"],
            [f"Relative gap{worst}", f"{certificate.gap:.1e}"],
        ],
    )


def in_words(verdict: str) -> str:
    return verdict.replace("_", " ")
