import pluggy

hookimpl = pluggy.HookimplMarker("tensorbench")
