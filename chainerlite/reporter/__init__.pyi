from ._dict_summary import DictSummary as DictSummary
from ._reporter import (
    Reporter as Reporter,
    get_current_reporter as get_current_reporter,
    report as report,
    report_scope as report_scope,
)
from ._summary import Summary as Summary
