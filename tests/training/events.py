"""Reads event files with TensorBoard's own reader."""

from tensorboard.backend.event_processing import event_accumulator


def scalars(folder):
    """Returns (step, value) pairs by tag, for all that the files hold."""
    reader = event_accumulator.EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    tags = sorted(reader.Tags()["scalars"])
    return {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in tags}
