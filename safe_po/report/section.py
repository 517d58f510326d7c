"""Everything that a report says of one environment."""

from collections.abc import Sequence
from dataclasses import dataclass

from safe_po.report.grouping import differences, labels, split
from safe_po.report.measures import summarise_group
from safe_po.report.ranking import Pooled, rank
from safe_po.report.records import Record
from safe_po.report.summary import Conclusion, Group
from safe_po.report.verdicts import rows


@dataclass(frozen=True)
class Section:
    env: str
    pools: list[Pooled]
    conclusions: list[Conclusion]

    @property
    def groups(self) -> list[Group]:
        return [pooled.group for pooled in self.pools]

    @property
    def constraint_texts(self) -> set[str]:
        return {row.constraint for group in self.groups for row in rows(group)}


def build_sections(pools: Sequence[list[Record]]) -> list[Section]:
    sections = []
    for on_env in split(pools, lambda records: records[0].env):
        firsts = [records[0] for records in on_env]
        differing = differences(firsts)
        summarised = [
            Pooled(summarise_group(records, label, differs), records)
            for records, label, differs in zip(on_env, labels(firsts, differing), differing, strict=True)
        ]
        sections.append(Section(firsts[0].env, *rank(summarised)))
    return sections
