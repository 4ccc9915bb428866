"""What the command adds to an error, by its code. The library's own messages name no flag."""

_STATE_AXES = "If you know the true axes, state them with --axes."
_SET_ASIDE = "With --set-aside, what is in the way moves to the subfolder earlier."

HINTS = {
    "no_orientation": "State the axes with --axes, as in --axes LPS.",
    "wrong_orientation": _STATE_AXES,
    "open_stacking": _STATE_AXES,
    "series_needed": "Choose one with --series N; jawseg info lists them.",
    "slices_far_apart": "To use the series all the same, name it with --series N.",
    "one_scan": "Use jawseg segment.",
}
