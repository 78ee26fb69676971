"""A study's tables in the terminal."""

from gridsafe_cli.reports.comparison import Comparison
from gridsafe_cli.reports.study_tables import HEADINGS, notes, tables
from gridsafe_cli.terminal.tables import table_of, wide_console


def print_comparison(comparison: Comparison) -> None:
    console = wide_console()
    for each in tables(comparison):
        table = table_of(*HEADINGS)
        for row in (*each.arms, *each.differences):
            table.add_row(*row)
        console.print(each.title, table, "", sep="\n")
    console.print(*notes(comparison), sep="\n", soft_wrap=True)
