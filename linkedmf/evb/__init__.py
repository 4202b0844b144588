"""EV-BIDIFAC. Start at `solver`, which lists the stages; `cycle` is the update itself."""
