"""`asd-pd power`: the size, power or margin of a fairness study."""

from typing import Annotated, Any, cast

import typer

from asd_pd_assets.cli.fairness_options import ContrastOption, PlotOption, parse_margin, save_plot
from asd_pd_assets.cli.options import DEFAULT_LAKE, FormatOption, LakeOption, OutputFormat
from asd_pd_assets.cli.output import print_stderr, print_stdout, print_table
from asd_pd_assets.errors import InputError
from asd_pd_assets.fairness.terms import RATE_METRICS, PowerMethod, RateMetric

ReferenceValueOption = Annotated[
    float | None, typer.Option(help="Its value in the reference group, if different.")
]


def handle_power(
    metric: Annotated[
        list[str], typer.Option(metavar="M", help=f"{', '.join(RATE_METRICS)} or all. Repeatable.")
    ],
    prevalence: Annotated[
        float, typer.Option(help="The proportion of people who have the condition.")
    ] = 0.25,
    sensitivity: Annotated[float, typer.Option(help="The model's true sensitivity.")] = 0.75,
    specificity: Annotated[float, typer.Option(help="The model's true specificity.")] = 0.75,
    group_share: Annotated[float, typer.Option(help="The group's proportion of the sample.")] = 0.25,
    n: Annotated[int | None, typer.Option("--n", help="People in both groups. Solves for power.")] = None,
    power: Annotated[
        float | None, typer.Option(help="The target power. Default: 0.8. With --n, solves for the margin.")
    ] = None,
    margin: Annotated[
        str | None, typer.Option(metavar="LOW", help="0.9 means 0.9 to 1/0.9. Also LOW:HIGH. Default: 0.8.")
    ] = None,
    reference_prevalence: ReferenceValueOption = None,
    reference_sensitivity: ReferenceValueOption = None,
    reference_specificity: ReferenceValueOption = None,
    contrast: ContrastOption = "ratio",
    method: Annotated[
        PowerMethod, typer.Option(help="auto enumerates the default test when an expected cell is under 5.")
    ] = "auto",
    fixed_cases: Annotated[
        bool, typer.Option("--fixed-cases", help="The number of cases is fixed by design, not random.")
    ] = False,
    curves: Annotated[
        bool,
        typer.Option("--curves", help="Give power from 100 to 100,000 people, by share and by prevalence."),
    ] = False,
    plot: PlotOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Plan a fairness study: solve for its size, its power (given --n) or its margin (given both)."""
    import polars as pl

    from asd_pd_assets import fairness
    from asd_pd_assets.fairness.formatting import describe_plan
    from asd_pd_assets.fairness.overall import PLACEHOLDER_MARGIN_NOTICE

    if curves and (n is not None or power is not None):
        raise InputError("--curves gives power at many sizes, so it takes neither --n nor --power")
    metrics = cast("list[RateMetric]", RATE_METRICS if "all" in metric else metric)
    rates = {
        "prevalence": _pair_with_reference(prevalence, reference_prevalence),
        "sensitivity": _pair_with_reference(sensitivity, reference_sensitivity),
        "specificity": _pair_with_reference(specificity, reference_specificity),
    }
    design: dict[str, Any] = {
        **rates,
        "margin": None if margin is None else parse_margin(margin),
        "group_share": group_share,
        "contrast": contrast,
        "method": method,
        "fixed_cases": fixed_cases,
    }
    if curves or plot:
        curve_points = pl.concat(fairness.power_curves(metric=name, **design) for name in metrics)
    plans = curve_points if curves else fairness.power(metric=metrics, n=n, power=power, **design)
    if plot:
        from asd_pd_assets.fairness.figures import power_plot

        save_plot(power_plot(curve_points), plot)
    if output_format is not OutputFormat.TABLE:
        print_table(plans, output_format)
    elif curves:
        print_table(plans.select("metric", "varied", "group_share", "prevalence", "n", "power", "method"))
    else:
        print_table(plans.select("metric", "n", "power", "margin_low", "margin_high", "method"))
        print_stdout("\n" + "\n".join(map(describe_plan, plans.to_dicts())))
        if reference_prevalence not in (None, prevalence):
            print_stdout(
                "\nPrevalence differs, so these differ even where sensitivity and specificity are equal:\n"
            )
            print_table(fairness.implied_ratios(**rates))
    if plans["placeholder_margin"].any():
        (print_stdout if output_format is OutputFormat.TABLE else print_stderr)(PLACEHOLDER_MARGIN_NOTICE)


def _pair_with_reference(group: float, reference: float | None) -> tuple[float, float]:
    return group, group if reference is None else reference
