"""What puts a study's results in doubt."""

import math
from collections.abc import Iterator

from loan_analytics.core.errors import joined, listing
from loan_analytics.evaluation.stability import Drift
from loan_analytics.study.findings import ModelResult, StudyFindings

# From the training AUC down to the test AUC: a fall that matters if it is beyond the test AUC's
# interval, and one that matters in any case.
_FALL, _STEEP_FALL = 0.05, 0.1
# From the observed default rate to the mean risk, in its 95% margins and as a share of it. The
# training rows are a sample too, so one margin would often alarm by chance.
_MARGINS, _MISCALIBRATED = 1.5, 0.1
_MOSTLY = 0.55
# A column's PSI in a split by time: one that is far beyond a shift, and for a smaller one, the
# share of the test rows in a single bin.
_TRANSFORMED, _NEARLY_ALL = 1.0, 0.95
_LARGEST_SHARE = 2  # of a loan, that is likely to be gained or lost


def warnings_of(f: StudyFindings) -> list[str]:
    checks = [_reversed_label, _overfitting, _drift, _clocks]
    checks += [_outranked, _worse_than_before, _losing, _options]
    return [text for check in checks for text in check(f)]


def _reversed_label(f: StudyFindings) -> Iterator[str]:
    training = f.sides.loc["training"]
    if "bad" not in f.options and training["rate"] > _MOSTLY and training["low"] > 0.5:
        yield (
            f"{training['rate']:.0%} of the loans count as defaults, so the label "
            f"{f.options['target']!r} may be the wrong way round. Name the value that means "
            "default with --bad."
        )


def _overfitting(f: StudyFindings) -> Iterator[str]:
    falls = [
        f"{name} ({result.train_auc:.2f} against {result.evaluation.auc:.2f})"
        for name, result in f.results.items()
        if (result.card or name == f.shown) and _overfits(result)
    ]
    if falls:
        later = " Later loans may also differ from earlier ones." * ("by_time" in f.options)
        yield (
            f"A sign of overfitting: the AUC is higher on the training rows than on the test rows "
            f"for {joined(falls)}. Expect the lower figure. More rows, fewer bins or "
            f"--max-columns may help.{later}"
        )


def _overfits(result: ModelResult) -> bool:
    fall = result.train_auc - result.evaluation.auc
    return fall > _STEEP_FALL or (fall > _FALL and result.train_auc > result.evaluation.auc_high)


def _drift(f: StudyFindings) -> Iterator[str]:
    test, expected = f.sides.loc["test"], f.result.mean_risk
    margin = abs(test["low" if expected < test["rate"] else "high"] - test["rate"])
    if abs(expected - test["rate"]) > max(_MARGINS * margin, _MISCALIBRATED * test["rate"]):
        yield (
            f"The risks of {f.shown} are too {'low' if expected < test['rate'] else 'high'}: it "
            f"expects {expected:.1%} of the test loans to default, and {test['rate']:.1%} did (95% "
            f"interval {test['low']:.1%} to {test['high']:.1%}). Cut-offs and grades do not mean "
            "quite what they say."
        )
    if Drift.from_psi(f.result.psi, 10, f.sides["count"]["training"], f.test_rows).is_shift:
        yield (
            f"The test loans get other scores than the training loans did (PSI {f.result.psi:.2f}),"
            " so the applicants have changed. tables/stability.csv shows in which columns."
        )


def _clocks(f: StudyFindings) -> Iterator[str]:
    """Columns that tell the time, such as a fiscal year: later loans fall where few earlier did."""
    if "by_time" not in f.options:
        return
    psis, names = f.rows_of("stability", of="column").set_index("name")["psi"], []
    for (bins, *paired), counts in f.cells.items():
        if not paired and bins.name in f.columns_in_use:
            drift = Drift.from_psi(psis[bins.name], len(bins), f.train_rows, f.test_rows)
            in_one_bin = counts.sum(axis=1).max() >= _NEARLY_ALL * counts.sum()
            if drift.is_shift and (in_one_bin or drift.psi >= _TRANSFORMED):
                names.append(bins.name)
    if names := list(dict.fromkeys(names)):
        yield (
            f"{f.shown} uses {listing(names)}, where the test loans are nothing like the earlier "
            f"ones (PSI up to {psis[names].max():.1f}). Such a column may only tell the time, and "
            "not who is risky. If so, leave it out with --drop."
        )


def _outranked(f: StudyFindings) -> Iterator[str]:
    if better := [
        name for name, b in f.benchmarks.items() if -b.difference.size > b.difference.margin
    ]:
        yield (
            f"{f.shown} ranks applicants worse than {joined(better)}, by more than chance would "
            "give. As it stands, it is no replacement."
        )


def _worse_than_before(f: StudyFindings) -> Iterator[str]:
    if f.against and (lead := f.against.difference) and -lead.size > lead.margin:
        yield (
            f"{f.shown} ranks applicants worse than {f.against.other}, by more than chance would "
            "give. Unless that learnt from these test rows, this is no replacement."
        )


def _losing(f: StudyFindings) -> Iterator[str]:
    profit, before = (f.result.effect.get(name, 0) for name in ("profit", "profit_before"))
    if profit < 0:
        yield "At this cut-off the test loans lose money, given the stated gain and loss."
    if profit < before and not math.isclose(profit, before):
        yield (
            f"At this cut-off the test loans earn {before - profit:,.6g} less than approving "
            "everyone would, given the stated gain and loss."
        )


def _options(f: StudyFindings) -> Iterator[str]:
    options = f.options
    if "amount" in options and max(options.get("gain", 0), options.get("loss", 0)) > _LARGEST_SHARE:
        yield (
            f"With amount, gain and loss are shares of {options['amount']!r}, so "
            f"{options['gain']:g} and {options['loss']:g} are that many times a loan. For 60%, "
            "give 0.6."
        )
