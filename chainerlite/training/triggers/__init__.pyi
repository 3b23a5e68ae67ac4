from ._schedules import (
    IntervalTrigger as IntervalTrigger,
    ManualScheduleTrigger as ManualScheduleTrigger,
    OnceTrigger as OnceTrigger,
    TimeTrigger as TimeTrigger,
    get_trigger as get_trigger,
)
from ._values import (
    BestValueTrigger as BestValueTrigger,
    EarlyStoppingTrigger as EarlyStoppingTrigger,
    MaxValueTrigger as MaxValueTrigger,
    MinValueTrigger as MinValueTrigger,
)
