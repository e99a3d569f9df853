"""Changes that were made in another folder, as a layer's are, and their landing."""

from longwatch.workspace.folders import folders_above
from longwatch.workspace.layers.writes import save


def saved(snapshots, folder, paths):
    """A snapshot of just these paths and the folders above them, with their modes."""
    paths = set(paths)
    return snapshots.trees.describe(save(snapshots.trees.store, folder, paths | folders_above(paths)))


def land(snapshots, span, key=None):
    """Files in conflict are left alone."""
    return snapshots.landings.land(snapshots.trees.change([span]), whole=False, key=key)
