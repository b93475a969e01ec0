"""Changes the settings of devices, in place of a run."""

from collections.abc import Sequence

from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.errors import Unsupported, UsageError
from tensorbench.plan.request import Change
from tensorbench.plan.targets import Targets


def configure(changes: Sequence[Change], catalog: Catalog, targets: Targets) -> int:
    # Every device is found first, so that a wrong number changes nothing.
    steps = [
        (change, device)
        for change in changes
        for device in targets.described(change.kind, change.devices)
    ]
    try:
        for kind in dict.fromkeys(change.kind for change in changes):
            own = [(device, c.setting, c.value) for c, device in steps if c.kind == kind]
            for line in catalog.devices[kind].configure(own):
                print(line, flush=True)
    except Unsupported as reason:
        raise UsageError(str(reason)) from None
    return exit_status.OK
