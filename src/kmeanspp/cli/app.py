"""The arguments of the command."""

from dataclasses import fields
from typing import Annotated, Any, Literal, TypeVar

import typer
from typer import Argument, Option

from kmeanspp.cli.startup import import_libraries
from kmeanspp.files.limits import MAX_CLUSTERS
from kmeanspp.sizes import parse_size

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_Settings = TypeVar("_Settings")
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


def _parse_k(text: str | None) -> str | None:
    if text is not None and text != "auto" and not (text.isdecimal() and 1 <= int(text[:20]) <= MAX_CLUSTERS):
        raise typer.BadParameter(f"give auto or a whole number from 1 to {MAX_CLUSTERS:,}")
    return text


def _parse_separator(text: str | None) -> str | None:
    mark = text and _SEPARATOR_WORDS.get(text.lower(), text)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
        raise typer.BadParameter("give one ASCII character other than a quote, or the word tab or space")
    return mark


def _parse_encoding(name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError) as error:
        raise typer.BadParameter(f"{name} is unknown. Try utf-8, utf-16 or cp1252") from error
    return name


def _parse_size(text: str | None) -> str | None:
    try:
        parse_size(text)
    except ValueError as error:
        raise typer.BadParameter("give a size such as 500MB or 2GB") from error
    return text


Files = Annotated[
    list[str],
    Argument(metavar="FILE", help="CSV, TSV, xlsx, Parquet, JSON, .npy or text, also gzipped. - is standard input."),
]
Output = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="Write each row with its cluster and distance: .csv, .tsv, .xlsx, .parquet, .json, .jsonl, .npy or -.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", callback=_parse_encoding, help="Reading: the encoding, such as cp1252.")
]
Separator = Annotated[
    str | None, Option(metavar="CHAR", callback=_parse_separator, help="Reading: what divides cells, such as ; or tab.")
]
Decimal = Annotated[Literal[".", ","] | None, Option(help="Reading: the decimal mark in numbers such as 1,234.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Reading: whether the first row names columns.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Reading: the sheet of a workbook. Default: the largest.")]
KeepTotals = Annotated[bool, Option("--keep-totals", help="Reading: keep a row that looks like totals.")]
Jobs = Annotated[
    int | None, Option("--jobs", min=1, max=1024, metavar="N", help="Threads. Default: one for each core.")
]
MemoryLimit = Annotated[
    str | None, Option(metavar="SIZE", callback=_parse_size, help="Read larger files in pieces. Default: 512MiB.")
]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, or a GPU such as cuda or cuda:1.")]


def _gather(settings: type[_Settings], arguments: dict[str, Any]) -> _Settings:
    """A dataclass of the arguments that share its fields' names."""
    names = [field.name for field in fields(settings)]  # type: ignore[arg-type]
    return settings(**{name: arguments[name] for name in names if arguments.get(name) is not None})


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"kmeanspp {version('kmeanspp')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the clusters in a file. Start with: kmeanspp fit customers.csv"""


@app.command(short_help="Cluster the rows of a file.")
def fit(
    context: typer.Context,
    files: Files,
    k: Annotated[
        str | None,
        Option("-k", "--clusters", metavar="N|auto", callback=_parse_k, help="How many clusters. Default: auto."),
    ] = None,
    output: Output = None,
    report: Annotated[str | None, Option(metavar="PAGE.html", help="Write a report that works offline.")] = None,
    model: Annotated[str | None, Option(metavar="FILE", help="Save the model for kmeanspp predict.")] = None,
    as_json: AsJson = False,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Use just these columns.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Weight each row by this column.")] = None,
    scale: Annotated[
        Literal["auto", "standard", "none"], Option(help="auto takes logs of long tails, then standardises.")
    ] = "auto",
    text: Annotated[str | None, Option(metavar="COLUMN", help="Cluster the text in this column.")] = None,
    baskets: Annotated[bool | None, Option("--baskets/--no-baskets", help="Each row lists items.")] = None,
    basket_id: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Rows that share this column's value form one basket.")
    ] = None,
    method: Annotated[
        Literal["kmeans", "minibatch", "bisecting", "canopy", "jaccard"] | None,
        Option(help="Default: kmeans for numbers, jaccard for texts and baskets."),
    ] = None,
    metric: Annotated[Literal["euclidean", "cosine"] | None, Option(help="Default: euclidean for numbers.")] = None,
    init: Annotated[
        Literal["auto", "k-means++", "k-means||", "parallel", "random"] | None,
        Option(metavar="NAME", help="How to start: k-means++, parallel (that is, k-means||) or random."),
    ] = None,
    seeds: Annotated[str | None, Option(metavar="FILE", help="Start from the rows whose ids this file lists.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")] = 0,
    n_init: Annotated[int | None, Option(min=1, metavar="N", help="Keep the best of this many starts.")] = None,
    n_local_trials: Annotated[
        int | None, Option("--local-trials", min=1, max=1000, metavar="N", help="Candidates for each k-means++ seed.")
    ] = None,
    max_iter: Annotated[int | None, Option(min=1, metavar="N", help="Stop after this many iterations.")] = None,
    tol: Annotated[float | None, Option(min=0, metavar="X", help="Stop when the centres move less than this.")] = None,
    refine: Annotated[bool | None, Option("--refine/--no-refine", help="Improve on the first solution.")] = None,
    batch_size: Annotated[int | None, Option(min=1, metavar="N", help="minibatch: rows in a batch.")] = None,
    max_inertia: Annotated[float | None, Option(min=0, metavar="X", help="bisecting: stop below this cost.")] = None,
    split: Annotated[Literal["cost", "size"] | None, Option(help="bisecting: split the largest by this.")] = None,
    t1: Annotated[float | None, Option(min=0, metavar="X", help="canopy: the loose threshold, after scaling.")] = None,
    t2: Annotated[float | None, Option(min=0, metavar="X", help="canopy: the tight threshold, below t1.")] = None,
    min_size: Annotated[int | None, Option(min=1, metavar="N", help="canopy: drop smaller canopies.")] = None,
    canopy_columns: Annotated[list[str] | None, Option(metavar="A,B", help="canopy: compare by these only.")] = None,
    canopy_only: Annotated[bool, Option("--canopy-only", help="canopy: do not finish with k-means.")] = False,
    center: Annotated[Literal["average", "medoid"] | None, Option(help="jaccard: what stands for a cluster.")] = None,
    tokenizer: Annotated[Literal["whitespace"] | None, Option(help="Texts: split at spaces and do no more.")] = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    keep_totals: KeepTotals = False,
    n_jobs: Jobs = None,
    memory_limit: MemoryLimit = None,
    checkpoint: Annotated[str | None, Option(metavar="FILE", help="Save progress here, and resume from it.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Fit on this Dask scheduler's workers.")] = None,
    device: Device = None,
) -> None:
    """Cluster the rows of one or more files.

    With no options it picks the columns and k, prints what it found, and lists each decision on standard error with
    the option that changes it.
    """
    arguments = locals()
    if text is not None and (baskets or basket_id or columns):
        raise typer.BadParameter(
            "--text names the one column to use, so leave out --baskets, --basket-id and --columns"
        )
    import_libraries(n_jobs)
    from kmeanspp.cli.fit import FitRequest, run_fit
    from kmeanspp.cli.methods import Method
    from kmeanspp.files.table import ReadOptions
    from kmeanspp.prepare.selection import Wishes

    reading, wishes, algorithm = _gather(ReadOptions, arguments), _gather(Wishes, arguments), _gather(Method, arguments)
    run_fit(FitRequest(files, output, report, model, as_json, reading, wishes, algorithm, context.obj))


@app.command(short_help="Label new rows with a saved model.")
def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="A file from kmeanspp fit --model or an estimator's save.")],
    files: Files,
    output: Output = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    keep_totals: KeepTotals = False,
    n_jobs: Jobs = None,
    memory_limit: MemoryLimit = None,
    device: Device = None,
) -> None:
    """Label the rows of one or more files with a saved model, matching columns by name.

    With neither -o nor --json, the labelled rows go to standard output as CSV.
    """
    arguments = locals()
    import_libraries(n_jobs)
    from kmeanspp.cli.predict import run_predict
    from kmeanspp.files.table import ReadOptions

    run_predict(model, files, output, as_json, _gather(ReadOptions, arguments), n_jobs, memory_limit, device)
