"""From an agent's totals to its review."""

from app.review.findings import findings
from app.review.groups import Group
from app.review.totals import CONFIDENCE_BANDS, HOLDS, OTHER, Totals
from app.scoring.timing import Drifts
from app.scoring.trades import MILLION
from skill_league.types.review import ConfidenceBand, CostsView, ExcursionsView, GroupView, Review, Splits

# The less busy are shown as one, so that a review fits in a model's context.
_MOST_MARKETS = 80
_MOST_OTHERS = 30
_PLACES = 6


def review_from(totals: Totals, drifts: Drifts) -> Review:
    every = totals.every
    return Review(
        trades=every.trades,
        average_r=every.average_r if every.trades else None,
        pnl=totals.pnl,
        findings=findings(totals, drifts),
        costs=_costs(totals),
        by=Splits(**{split: _split(split, totals.groups.get(split, {})) for split in Splits.__struct_fields__}),
        excursions=ExcursionsView(
            trades=totals.mfe.trades,
            mfe_r=_rounded(totals.mfe.mean),
            mae_r=_rounded(totals.mae.mean),
            winners_mae_r=_rounded(totals.winners_mae.mean),
            losers_mfe_r=_rounded(totals.losers_mfe.mean),
            stopped=totals.then_reached_target.trades,
            then_reached_target=totals.then_reached_target.total // MILLION,
        ),
        confidence=[
            ConfidenceBand(
                number / CONFIDENCE_BANDS,
                (number + 1) / CONFIDENCE_BANDS,
                band.won.trades,
                *(round(each.mean or 0.0, _PLACES) for each in (band.confidence, band.won, band.r)),
            )
            for number, band in sorted(totals.bands.items())
        ],
    )


def _costs(totals: Totals) -> CostsView:
    costs, scale = (totals.fees, totals.slippage, totals.funding), totals.every.trades * MILLION
    in_r, in_dollars = [cost.r for cost in costs], [cost.dollars for cost in costs]
    gross_r, fees_r, slippage_r, funding_r = (
        total / scale if scale else None for total in (sum(totals.every.sums) + sum(in_r), *in_r)
    )
    return CostsView(gross_r, fees_r, slippage_r, funding_r, totals.pnl + sum(in_dollars), *in_dollars)


def _split(split: str, groups: dict[str, Group]) -> list[GroupView]:
    if split == "hold":
        return [_view(name, groups[name]) for name in HOLDS if name in groups]
    names = sorted(groups.keys() - {OTHER}, key=lambda name: (-groups[name].trades, name))
    shown = {name: groups[name] for name in names[: _MOST_MARKETS if split == "market" else _MOST_OTHERS]}
    if others := groups.keys() - shown.keys():
        shown[OTHER] = Group.union(groups[name] for name in others)
    return [_view(name, group) for name, group in shown.items()]


def _view(name: str, group: Group) -> GroupView:
    average, margin = group.average_r, group.margin()
    low, high = (None, None) if margin is None else (average - margin, average + margin)
    return GroupView(name or None, group.trades, round(average, _PLACES), _rounded(low), _rounded(high))


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, _PLACES)
