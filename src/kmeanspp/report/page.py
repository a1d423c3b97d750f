"""The report: one HTML page that needs nothing else."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np

from kmeanspp.algorithms.choosing import KChoice
from kmeanspp.files.cells import as_text
from kmeanspp.files.messages import listed, printable, shortened
from kmeanspp.prepare.columns import Role
from kmeanspp.report.crosstabs import cross_tabulate
from kmeanspp.report.outcome import Outcome
from kmeanspp.report.plots import colour, draw_curves, draw_map
from kmeanspp.report.profiles import Medians, Profiles, format_number, format_share
from kmeanspp.report.quality import N_REFITS, assess

_MOST_CLUSTERS = 200
_MOST_MEASURES = 24
_MOST_IN_HEAT_MAP = 30


@dataclass(frozen=True)
class Examples:
    """Rows as the file has them."""

    columns: list[str]
    rows: list[tuple[int, list[str]]]
    """Each row's number in its file, and its cells."""


def render_page(outcome: Outcome, profiles: Profiles, choice: KChoice | None, command: str) -> str:
    """The page. `choice` is the result of `choose_k`, or None if there was no other k to try."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=format_number, share=format_share, thousands="{:,}".format, short=shortened)
    environment.globals.update(colour=colour, heat=_heat, isnan=np.isnan)
    table, weights = outcome.source.table, outcome.prepared.weights
    clusters = sorted(np.argsort(-outcome.tally.sizes, kind="stable")[:_MOST_CLUSTERS].tolist())
    labelled = outcome.labels >= 0
    page = environment.from_string(_resource("page.html")).render(
        style=_resource("page.css"),
        title=listed([Path(origin.name).name for origin in table.origins], most=3),
        outcome=outcome,
        n_rows=outcome.tally.n_rows,
        n_labelled=outcome.tally.n_labelled,
        noun=outcome.prepared.preparation.noun,
        clusters=clusters,
        weight_shares=None
        if weights is None
        else np.bincount(outcome.labels[labelled], weights[labelled], outcome.n_clusters) / weights.sum(),
        profiles=profiles,
        measures=_leading_measures(profiles),
        unused=_unused_measures(outcome),
        heat_map=_heat_map(profiles, clusters[:_MOST_IN_HEAT_MAP]),
        examples=_typical_rows(outcome, profiles, clusters),
        quality=assess(outcome, looks_like_noise=choice is not None and choice.verdict == "none"),
        n_refits=N_REFITS,
        map=draw_map(outcome),
        choice=choice,
        curves=choice and draw_curves(choice, outcome.n_clusters),
        crosstabs=cross_tabulate(outcome),
        notes=outcome.source.notes.entries,
        command=command,
    )
    return "\n".join(map(printable, page.split("\n")))


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _leading_measures(profiles: Profiles) -> list[int]:
    """The positions of the measures to show: all, or in a wide table those that differ most between clusters."""
    if profiles.effects is None:
        return [0, 1] if profiles.medians else []
    return sorted(np.argsort(-np.abs(profiles.effects).mean(axis=0), kind="stable")[:_MOST_MEASURES].tolist())


def _unused_measures(outcome: Outcome) -> Medians | None:
    names = [column.name for column in outcome.prepared.left_out if column.role == Role.MEASURE][:6]
    if not names or not outcome.source.table.named:
        return None
    values = outcome.source.table.cells.select(outcome.source.glance(name) for name in names)
    return Medians.of(values, outcome.labelling.labels, outcome.n_clusters)


@dataclass(frozen=True)
class HeatMap:
    clusters: list[int]
    rows: list[tuple[str, list[tuple[str, float]]]]
    """Each row's title, and for each cluster the text of its cell and a strength from -1 to 1."""


def _heat_map(profiles: Profiles, clusters: list[int]) -> HeatMap | None:
    if profiles.effects is not None and profiles.medians is not None:
        effects, names = profiles.effects[clusters], profiles.medians.columns
        rows = [(names[at], [(f"{z:+z.1f}", z / 2) for z in effects[:, at]]) for at in _leading_measures(profiles)]
        return HeatMap(clusters, rows)
    if profiles.token_shares is None or profiles.tokens is None:
        return None
    per_cluster = max(1, _MOST_MEASURES // len(clusters))
    leading = {token.text: token.column for at in clusters for token in profiles.tokens[at][: min(3, per_cluster)]}
    shares = profiles.token_shares[clusters][:, list(leading.values())].toarray().T
    cells = [[(format_share(share) if share >= 0.005 else "", share**0.5) for share in row] for row in shares]
    return HeatMap(clusters, list(zip(leading, cells, strict=True)))


def _heat(strength: float) -> str:
    """The style of a cell: orange above zero, blue below, and stronger towards 1."""
    amount = min(abs(strength), 1.0)
    channels = (round(255 + amount * (full - 255)) for full in ((191, 84, 12) if strength > 0 else (33, 92, 163)))
    return f"background:#{bytes(channels).hex()}" + (";color:#fff" if amount > 0.72 else "")


def _typical_rows(outcome: Outcome, profiles: Profiles, clusters: list[int]) -> dict[int, Examples]:
    """The rows nearest each centre, without repeats, under the columns that tell what they are."""
    table, labelling = outcome.source.table, outcome.labelling
    used = outcome.prepared.preparation.columns
    if profiles.medians is not None:
        naming = [column.name for column in outcome.prepared.left_out if column.role in (Role.ID, Role.TEXT)]
        columns, count, length = naming[:2] + [used[at] for at in _leading_measures(profiles)[:8]], 3, 30
    elif profiles.tokens is not None:
        columns, count, length = used[:1], 4, 240
    else:
        columns, count, length = [column.name for column in outcome.prepared.left_out][:4] or used, 3, 120
    numbers = np.concatenate([origin.row_numbers for origin in table.origins])
    by_distance = np.lexsort((labelling.distances, labelling.labels))
    starts = np.searchsorted(labelling.labels[by_distance], np.arange(outcome.n_clusters + 1))
    items, position = outcome.prepared.rows.items, np.cumsum(outcome.prepared.rows.usable) - 1
    examples = {}
    for cluster in clusters:
        nearest = by_distance[starts[cluster] : starts[cluster + 1]][: 200 if items else count]
        if items:
            nearest = np.array(list({items.tokens_of(position[row]): row for row in nearest[::-1]}.values()), dtype=int)
            nearest = nearest[np.argsort(labelling.distances[nearest], kind="stable")][:count]
        cells = list(zip(*(as_text(table.cells[name].gather(nearest)) for name in columns), strict=True))
        if items and outcome.prepared.preparation.noun == "item":
            cells = [(", ".join(items.tokens_of(position[row])),) for row in nearest]
        rows = [[shortened(cell or "", length) for cell in row] for row in cells]
        examples[cluster] = Examples(columns, list(zip(numbers[nearest].tolist(), rows, strict=True)))
    return examples
